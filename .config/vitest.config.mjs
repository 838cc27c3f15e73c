import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    include: ["test/**/*.test.{ts,tsx}"],
    globalSetup: "test/support/bundle.ts",
    // Many tests wait for a retry's pause or a person's, so one worker for each core would leave the cores idle.
    maxWorkers: 2 * availableParallelism(),
    // These only end a test that hangs. No test asserts on elapsed time.
    testTimeout: 90_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
  },
});
