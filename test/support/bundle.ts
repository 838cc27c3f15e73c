import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** End-to-end tests run the built executable, so it is built first. The others must not touch the user's own state. */
export default function bundle() {
  execFileSync(process.execPath, [".config/build.mjs"], { stdio: "inherit" });
  const folder = mkdtempSync(join(tmpdir(), "pa-test-"));
  process.env.XDG_CACHE_HOME = join(folder, "cache");
  process.env.XDG_STATE_HOME = join(folder, "state");
  process.env.TEST_CODE_CACHE = join(folder, "code-cache");
  mkdirSync(process.env.TEST_CODE_CACHE);
  return () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
}
