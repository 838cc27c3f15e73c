import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../contract/attempt.ts";
import { fieldsOf } from "../contract/json.ts";
import { digestOf } from "../workspace/digest.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER, stateFolder } from "../workspace/folders.ts";
import { parseRule } from "./rule.ts";

const VERSION = 1;

/** The allow rules saved at the gate for one workspace. Each has its own file, so that two agents can save at once. */
export class SavedRules {
  readonly #root: string;
  readonly #folder: string;

  constructor(root: string) {
    this.#root = root;
    this.#folder = join(stateFolder(), "rules", digestOf(root));
  }

  /** In alphabetical order. A file that cannot be read, or is of another version, grants nothing. */
  list(): string[] {
    const names = attempt(() => readdirSync(this.#folder))?.filter((name) => name.endsWith(".json")) ?? [];
    return names.flatMap((name) => attempt(() => ruleIn(join(this.#folder, name))) ?? []).sort();
  }

  add(rule: string): void {
    const path = this.#pathOf(rule);
    const temporary = `${path}.${process.pid}`;
    mkdirSync(this.#folder, { recursive: true, mode: PRIVATE_FOLDER });
    writeFileSync(temporary, `${JSON.stringify({ version: VERSION, root: this.#root, rule })}\n`, {
      mode: PRIVATE_FILE,
    });
    renameSync(temporary, path);
  }

  remove(rule: string): void {
    rmSync(this.#pathOf(rule), { force: true });
  }

  #pathOf(rule: string): string {
    return join(this.#folder, `${digestOf(rule)}.json`);
  }
}

function ruleIn(path: string): string | undefined {
  const { version, rule } = fieldsOf(JSON.parse(readFileSync(path, "utf8")));
  return version === VERSION && typeof rule === "string" && parseRule(rule) ? rule : undefined;
}
