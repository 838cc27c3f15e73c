import { type Dirent, lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";

// The sandbox looks at trees that change under it and hold other users' files, so none of these throws.

function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const statsOf = (path: string): Stats | undefined => attempt(() => lstatSync(path, { throwIfNoEntry: false }));
export const namesIn = (folder: string): string[] | undefined => attempt(() => readdirSync(folder));
export const entriesOf = (folder: string): Dirent[] | undefined =>
  attempt(() => readdirSync(folder, { withFileTypes: true }));

/** A file's text. It is empty if the file cannot be read, or is a pipe that would block. */
export function textOf(path: string): string {
  return attempt(() => (statSync(path).isFile() ? readFileSync(path, "utf8") : "")) ?? "";
}
