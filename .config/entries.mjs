/** The files of dist/ that are loaded by name, and their sources. */
export const entries = { main: "src/cli/main.ts" };
