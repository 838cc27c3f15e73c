import { execFileSync } from "node:child_process";

/** End-to-end tests run the built executable, so it is built first. */
export default function bundle() {
  execFileSync(process.execPath, [".config/build.mjs"], { stdio: "inherit" });
}
