import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../contract/errors.ts";
import type { PathIdentity } from "../contract/footprint.ts";
import type { Mode } from "../contract/gate.ts";
import { fieldsOf } from "../contract/json.ts";
import type { DeniedTexts } from "../contract/tool.ts";
import { digestOf } from "../workspace/digest.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER, stateFolder } from "../workspace/folders.ts";
import { identify } from "../workspace/identity.ts";
import { deniesText, globIn, matchesText, parseRule, pathMatcher, type Rule } from "./rule.ts";

/** What the user has said about consent, by flags and config. */
export interface Permissions extends RuleLists {
  readonly yes?: boolean;
  readonly readOnly?: boolean;
  readonly acceptEdits?: boolean;
  /** No record of changes is kept. Edits are then never accepted, and accepting them is not offered. */
  readonly cannotUndo?: boolean;
  /** The rules that the user has saved at the gate for this workspace do not apply. */
  readonly ignoresSavedRules?: boolean;
  /** The rules of project configs. Their paths start from the config's folder, and not from the workspace. */
  readonly projects?: readonly ProjectRules[];
}

export interface RuleLists {
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
}

export interface ProjectRules extends RuleLists {
  readonly folder: string;
}

export function startingMode({ readOnly, acceptEdits, cannotUndo }: Permissions): Mode {
  if (readOnly) return "read-only";
  return acceptEdits && !cannotUndo ? "accept-edits" : "ask";
}

/** All the rules of one kind, wherever they come from. */
export function rulesOf(permissions: Permissions, kind: keyof RuleLists): string[] {
  return [permissions, ...(permissions.projects ?? [])].flatMap((lists) => lists[kind] ?? []);
}

/** What the deny rules with a pattern refuse to a tool that has any of these names. */
export function deniedTexts(permissions: Permissions, names: readonly string[]): DeniedTexts {
  const patterns = rulesOf(permissions, "deny")
    .map(parseRule)
    .flatMap(({ tool, pattern }) => (pattern && names.some((name) => matchesText(tool, name)) ? pattern : []));
  return { patterns, has: (text) => patterns.some((pattern) => deniesText(pattern, text)) };
}

/** A rule whose pattern can be matched against paths. */
export interface PathRule extends Rule {
  /** What the pattern's relative paths start from. */
  readonly folder: string;
  readonly matchesPath: (real: string) => boolean;
}

export function compileRules(root: string, permissions: Permissions, kind: keyof RuleLists): PathRule[] {
  return [{ ...permissions, folder: root }, ...(permissions.projects ?? [])].flatMap((lists) =>
    (lists[kind] ?? []).map((text) => compileRule(text, lists.folder, kind)),
  );
}

export function compileRule(text: string, folder: string, kind: keyof RuleLists): PathRule {
  const rule = parseRule(text);
  let matcher: PathRule["matchesPath"] | undefined;
  // The matcher is made on first use, because the pattern of a command's rule is not a glob.
  const matchesPath = (real: string): boolean => {
    matcher ??= pathMatcher(folder, globIn(rule.pattern ?? "/"), { loosely: kind === "deny" });
    return matcher(real);
  };
  return { ...rule, folder, matchesPath };
}

/** Whether a deny rule hides its paths from `cat`, from searches and from the sandbox, as well as from its own tool. */
export const guardsReading = ({ tool, pattern }: Rule): boolean =>
  matchesText(tool, "read_file") || (matchesText(tool, "search_files") && pattern !== undefined);

export const EDITING_TOOLS = ["write_file", "edit_file"];

/** Whether a deny rule keeps its paths from `workspace-write` commands, as well as from its own tool. */
export const guardsChanging = (rule: Rule): boolean =>
  guardsReading(rule) || EDITING_TOOLS.some((name) => matchesText(rule.tool, name));

export function deniesPath(rule: PathRule, { real, links }: Pick<PathIdentity, "real" | "links">): boolean {
  return [real, ...links].some(rule.matchesPath);
}

/** The paths that deny rules hide, and the folders that they lie in. Undefined if no rule hides any. */
export function deniedPaths(
  root: string,
  permissions: Permissions,
): { has(real: string): boolean; starts: string[] } | undefined {
  const rules = compileRules(root, permissions, "deny").filter(guardsReading);
  if (rules.length === 0) return undefined;
  return {
    has: (real) => rules.some((rule) => rule.matchesPath(real)),
    starts: rules.map(
      ({ folder, pattern = "." }) => identify(folder, globIn(pattern).replace(/[^/]*[*?[{].*$/s, "")).real,
    ),
  };
}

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
