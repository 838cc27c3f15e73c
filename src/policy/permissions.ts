import type { Mode } from "../contract/gate.ts";
import type { DeniedTexts } from "../contract/tool.ts";
import { deniesText, matchesText, parseRule } from "./rule.ts";

/** What the user has said about consent, by flags and config. */
export interface Permissions extends RuleLists {
  readonly yes?: boolean;
  readonly readOnly?: boolean;
  readonly acceptEdits?: boolean;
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

export function startingMode({ readOnly, acceptEdits }: Permissions): Mode {
  if (readOnly) return "read-only";
  return acceptEdits ? "accept-edits" : "ask";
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
