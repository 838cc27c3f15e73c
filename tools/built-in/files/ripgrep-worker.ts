// ripgrep as WebAssembly, for a program that has bundled the library and left the native one behind.
import { ripgrep } from "ripgrep";

void ripgrep(["--color=never", ...process.argv.slice(2)]).then(({ code }) => process.exit(code));
