import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const FILES = "**/*.test.{ts,tsx}";
/**
 * Most files share workers, and so load the source only once. These get a process each, because they replace a module
 * or depend on what a process keeps: its proxy, its listeners, its timers, or its keyboard and loaded grammars.
 */
const ISOLATED = [
  `test/{library,model,network,schedule,terminal}/${FILES}`,
  "test/features/map/crash.test.ts",
  "test/session/reading-cost.test.ts",
];
const sharing = { isolate: false, unstubEnvs: true, restoreMocks: true };

// These only end a test that hangs. No test asserts on elapsed time.
const patience = { testTimeout: 90_000, hookTimeout: 90_000, expect: { poll: { timeout: 30_000, interval: 20 } } };

export default defineConfig({
  root: fileURLToPath(new URL("..", import.meta.url)),
  test: {
    globalSetup: "test/support/bundle.ts",
    // Many tests wait for a retry's pause or a person's, so one worker for each core would leave the cores idle.
    maxWorkers: 2 * availableParallelism(),
    projects: [
      { test: { ...patience, ...sharing, name: "shared", include: [`test/${FILES}`], exclude: ISOLATED } },
      { test: { ...patience, name: "isolated", include: ISOLATED } },
    ],
  },
});
