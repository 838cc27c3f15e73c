/** The files of dist/, besides the program, that are loaded by name, and their sources. */
export const entries = { api: "tools/module/api.ts", "module-host": "tools/module/host.ts" };
