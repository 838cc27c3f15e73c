import { execa as withCleanup } from "execa";

/** execa without `cleanup`. That option installs signal handlers, which a library must leave to its caller. */
export const execa = withCleanup({ cleanup: false });
