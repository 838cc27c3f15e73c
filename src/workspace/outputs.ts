import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { PRIVATE_FOLDER } from "./folders.ts";

/** Where output that is too long for a result is saved. The folder is made on first use. */
export class Outputs {
  readonly #folder: string;
  #count = 0;

  constructor(folder: string) {
    this.#folder = folder;
  }

  newPath(): string {
    mkdirSync(this.#folder, { recursive: true, mode: PRIVATE_FOLDER });
    // The time keeps a resumed conversation from reusing a name.
    return join(realpathSync(this.#folder), `${Date.now().toString(36)}-${++this.#count}.txt`);
  }
}
