import { defineConfig } from "vitest/config";
import usual from "./vitest.config.mjs";

// The live tests run one at a time and may take long, because a model on a laptop writes a few tokens a second.
export default defineConfig({
  root: usual.root,
  test: {
    globalSetup: usual.test.globalSetup,
    include: ["test/live/*.live.ts"],
    reporters: "verbose",
    testTimeout: 900_000,
    hookTimeout: 90_000,
  },
});
