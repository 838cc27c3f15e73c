import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const FILES = "**/*.test.{ts,tsx}";
/** These tests run the built program or pure code, so their files share workers and load the source only once. */
const SHARING = `test/{e2e,config,docs,policy,schema,features/check,features/eval}/${FILES}`;

// These only end a test that hangs. No test asserts on elapsed time.
const patience = { testTimeout: 90_000, hookTimeout: 90_000, expect: { poll: { timeout: 30_000, interval: 20 } } };

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    globalSetup: "test/support/bundle.ts",
    // Many tests wait for a retry's pause or a person's, so one worker for each core would leave the cores idle.
    maxWorkers: 2 * availableParallelism(),
    projects: [
      {
        test: { ...patience, name: "shared", include: [SHARING], isolate: false, unstubEnvs: true, restoreMocks: true },
      },
      { test: { ...patience, name: "isolated", include: [`test/${FILES}`], exclude: [SHARING] } },
    ],
  },
});
