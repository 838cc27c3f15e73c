import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "./folders.ts";

/** Returns a function that gives a new path for output that is too long for a result. It makes the folder on first use. */
export function outputPaths(folder: string): () => string {
  let count = 0;
  return () => {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    // The time keeps a resumed conversation from reusing a name.
    return join(realpathSync(folder), `${Date.now().toString(36)}-${++count}.txt`);
  };
}

/** Saves a text that has to be cut, and returns the words that tell the model where the tool `reader` finds it. */
export function saveOutput(text: string, newPath: () => string, reader: string): string {
  try {
    const path = newPath();
    writeFileSync(path, text, { mode: PRIVATE_FILE });
    return `${reader} has all of it at ${path}`;
  } catch {
    return "it could not be saved";
  }
}
