/** The files of dist/, besides the program, that are loaded by name, and their sources. */
export const entries = { api: "tools/sources/defined/define-tool.ts", "module-host": "tools/sources/module/host.ts" };
