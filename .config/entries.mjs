/** The files of dist/, besides the program, that are loaded by name, and their sources. */
export const entries = {
  index: "src/library/index.ts",
  batch: "src/library/batch.ts",
  "pdf-worker": "tools/built-in/files/pdf-worker.ts",
  "module-host": "tools/sources/module/host.ts",
};
