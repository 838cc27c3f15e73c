import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt, tryParseJson } from "../contract/errors.ts";
import { fieldsOf } from "../contract/json.ts";
import { digestOf } from "../workspace/digest.ts";
import { namesIn, readTextOrEmpty } from "../workspace/disk.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER, stateFolder } from "../workspace/folders.ts";
import { parseRule } from "./rule.ts";

// Each allow rule that is saved at the gate has its own file, so that two agents can save at once.
const VERSION = 1;
const savedFolder = (root: string): string => join(stateFolder(), "rules", digestOf(root));
const savedPath = (root: string, rule: string): string => join(savedFolder(root), `${digestOf(rule)}.json`);

/** In alphabetical order. A file that cannot be read, or is of another version, grants nothing. */
export function savedRules(root: string): string[] {
  const names = namesIn(savedFolder(root))?.filter((name) => name.endsWith(".json")) ?? [];
  const rules = names.flatMap((name) => {
    const { version, rule } = fieldsOf(tryParseJson(readTextOrEmpty(join(savedFolder(root), name))));
    return version === VERSION && typeof rule === "string" && attempt(() => parseRule(rule)) ? rule : [];
  });
  return rules.sort();
}

export function saveRule(root: string, rule: string): void {
  const temporary = `${savedPath(root, rule)}.${process.pid}`;
  mkdirSync(savedFolder(root), { recursive: true, mode: PRIVATE_FOLDER });
  writeFileSync(temporary, `${JSON.stringify({ version: VERSION, root, rule })}\n`, { mode: PRIVATE_FILE });
  renameSync(temporary, savedPath(root, rule));
}

export const removeSavedRule = (root: string, rule: string): void => rmSync(savedPath(root, rule), { force: true });
