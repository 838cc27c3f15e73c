import type { PlainOptions } from "../contract/published.ts";
import type { DeniedTexts } from "../contract/tool.ts";
import { identify } from "../workspace/identity.ts";
import { deniesText, globIn, namesTool, parseRule, pathMatcher, type Rule } from "./rule.ts";

/** What the user has said about consent, by flags and config. */
export interface Permissions extends Pick<PlainOptions, "yes" | "readOnly" | "acceptEdits" | RuleKind> {
  /** No record of changes is kept. Edits are then never accepted, and accepting them is not offered. */
  readonly cannotUndo?: boolean;
  /** The rules that the user has saved at the gate for this workspace do not apply. */
  readonly ignoresSavedRules?: boolean;
  /** The rules of project configs. Their paths start from the config's folder, and not from the workspace. */
  readonly projects?: readonly ProjectRules[];
}

type RuleKind = "allow" | "deny";
export type ProjectRules = Pick<PlainOptions, RuleKind> & { readonly folder: string };

/** All the rules of one kind, wherever they come from. */
export function rulesOf(permissions: Permissions, kind: RuleKind): Rule[] {
  return [permissions, ...(permissions.projects ?? [])].flatMap((lists) => lists[kind] ?? []).map(parseRule);
}

/** What the deny rules with a pattern refuse to a tool that has any of these names. */
export function deniedTexts(permissions: Permissions, names: readonly string[]): DeniedTexts {
  const patterns = rulesOf(permissions, "deny").flatMap((rule) => (namesTool(rule, names) ? (rule.pattern ?? []) : []));
  return { patterns, has: (text) => patterns.some((pattern) => deniesText(pattern, text)) };
}

/** A rule whose pattern can be matched against paths. */
export interface PathRule extends Rule {
  /** What the pattern's relative paths start from. */
  readonly folder: string;
  readonly matchesPath: (real: string) => boolean;
  /** As a deny rule, it hides its paths from `cat`, from searches and from the sandbox, as well as from its own tool. */
  readonly guardsReading: boolean;
  /** As a deny rule, it keeps its paths from `workspace-write` commands, as well as from its own tool. */
  readonly guardsChanging: boolean;
}

export const EDITING_TOOLS = ["write_file", "edit_file"];

export function compileRules(root: string, permissions: Permissions, kind: RuleKind): PathRule[] {
  return [{ ...permissions, folder: root }, ...(permissions.projects ?? [])].flatMap((lists) =>
    (lists[kind] ?? []).map((text) => compileRule(text, lists.folder, kind)),
  );
}

export function compileRule(text: string, folder: string, kind: RuleKind): PathRule {
  const rule = parseRule(text);
  let matcher: PathRule["matchesPath"] | undefined;
  // The matcher is made on first use, because the pattern of a command's rule is not a glob.
  const matchesPath = (real: string): boolean => {
    matcher ??= pathMatcher(folder, globIn(rule.pattern ?? "/"), { loosely: kind === "deny" });
    return matcher(real);
  };
  const guardsReading = namesTool(rule, rule.pattern === undefined ? ["read_file"] : ["read_file", "search_files"]);
  const guardsChanging = guardsReading || namesTool(rule, EDITING_TOOLS);
  return { ...rule, folder, matchesPath, guardsReading, guardsChanging };
}

/** The paths that deny rules hide, and the folders that they lie in. Undefined if no rule hides any. */
export function deniedPaths(
  root: string,
  permissions: Permissions,
): { has(real: string): boolean; starts: string[] } | undefined {
  const rules = compileRules(root, permissions, "deny").filter((rule) => rule.guardsReading);
  const startOf = ({ folder, pattern = "." }: PathRule): string =>
    identify(folder, globIn(pattern).replace(/[^/]*[*?[{].*$/s, "")).real;
  if (rules.length === 0) return undefined;
  return { has: (real) => rules.some((rule) => rule.matchesPath(real)), starts: rules.map(startOf) };
}
