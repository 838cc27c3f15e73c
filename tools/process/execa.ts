import { execa as withCleanup } from "execa";

/** execa without `cleanup`. That option installs signal handlers, which a library must leave to its caller. */
export const execa = withCleanup({ cleanup: false });

/** Runs a short program with no input, and with only the variables in `env`. A failure does not reject. */
export const runQuietly = execa({ stdin: "ignore", extendEnv: false, reject: false });
