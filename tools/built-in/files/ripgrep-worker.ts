// ripgrep as WebAssembly, for a program that has bundled the library and left the native one behind.
import { ripgrep } from "ripgrep";

// Node ends a failed script with the exit code 1, which from ripgrep means that nothing matched.
const CRASHED = 70;

void ripgrep(["--color=never", ...process.argv.slice(2)]).then(
  ({ code }) => process.exit(code),
  () => process.exit(CRASHED),
);
