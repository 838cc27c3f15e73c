/** The files of dist/, besides the program, that are loaded by name, and their sources. */
export const entries = {
  index: "src/library/index.ts",
  batch: "src/library/batch.ts",
  "module-host": "tools/sources/module/host.ts",
};

/** The scripts whose text is imported as "#embedded/NAME". */
export const embedded = {
  "pdf-worker": "tools/built-in/files/pdf-worker.ts",
  "program-worker": "src/program/worker/worker.ts",
  "ripgrep-worker": "tools/built-in/files/ripgrep-worker.ts",
};
