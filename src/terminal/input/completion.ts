import { readdirSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { SlashCommand } from "../../contract/agent.ts";
import { attempt } from "../../contract/attempt.ts";
import { expandHome } from "../../workspace/identity.ts";
import { graphemes } from "../text/cells.ts";

export type CommandInfo = Omit<SlashCommand, "run">;

export const usageOf = ({ name, argument }: CommandInfo): string => `/${name}${argument ? ` ${argument}` : ""}`;

/** The choices that could replace the draft's text from `start` up to the caret. */
export interface Completions {
  readonly start: number;
  readonly choices: readonly Choice[];
}

export interface Choice {
  readonly text: string;
  readonly label: string;
  readonly note?: string;
}

export function completeCommand(before: string, commands: readonly CommandInfo[]): Completions {
  const typed = /^\/([\w-]*)$/.exec(before)?.[1]?.toLowerCase();
  const choices = commands
    .filter(({ name }) => typed !== undefined && name.startsWith(typed))
    .map((command) => ({ text: `/${command.name} `, label: usageOf(command), note: command.description }));
  return { start: 0, choices };
}

/** Completes an `@path` that ends at the caret, and quotes it if a name has spaces. Returns nothing elsewhere. */
export function completeMention(before: string, root: string): Completions | undefined {
  const typed = /(?:^|[\s(])@("[^"\n]*|[^\s"]*)$/.exec(before.slice(-1000))?.[1];
  if (typed === undefined) return undefined;
  const paths = pathsFrom(typed.replace(/^"/, ""), root);
  // All choices are quoted or none is, so that they still share a beginning for the first Tab to add.
  const isQuoted = typed.startsWith('"') || paths.some(({ text }) => /\s/.test(text.trimEnd()));
  const choices = isQuoted ? paths.map((path) => ({ ...path, text: `"${path.text.replace(/ $/, '" ')}` })) : paths;
  return { start: before.length - typed.length, choices };
}

/** Completes the last word as a path. A name may hold spaces, so the last few words are tried together first. */
export function completePath(before: string, root: string): Completions {
  const line = before.slice(Math.max(before.lastIndexOf("\n") + 1, before.length - 1000));
  const starts = [0, ...Array.from(line.matchAll(/[\s"'`(@=]/g), ({ index }) => index + 1)].slice(-5);
  for (const start of starts) {
    const choices = pathsFrom(line.slice(start), root);
    if (choices.length > 0) return { start: before.length - line.length + start, choices };
  }
  return { start: before.length, choices: [] };
}

export function sharedPrefix(choices: readonly Choice[]): string {
  const [first = [], ...others] = choices.map(({ text }) => [...graphemes(text)]);
  const end = first.findIndex((character, index) => others.some((other) => other[index] !== character));
  return (end < 0 ? first : first.slice(0, end)).join("");
}

function pathsFrom(typed: string, root: string): Choice[] {
  const folder = typed.slice(0, typed.lastIndexOf("/") + 1);
  // A keyboard types composed Hangul (NFC), but macOS may store a file's name decomposed (NFD).
  const comparable = (name: string): string => name.normalize().toLowerCase();
  const stem = comparable(typed.slice(folder.length));
  const place = resolve(root, expandHome(folder));
  try {
    return readdirSync(place, { withFileTypes: true })
      .filter(({ name }) => comparable(name).startsWith(stem) && (stem !== "" || !name.startsWith(".")))
      .map((entry) => {
        const isFolder = entry.isSymbolicLink() ? leadsToFolder(resolve(place, entry.name)) : entry.isDirectory();
        const label = entry.name.normalize() + (isFolder ? "/" : "");
        return { text: folder + label + (isFolder ? "" : " "), label };
      })
      .sort((a, b) => (a.label < b.label ? -1 : 1));
  } catch {
    return [];
  }
}

const leadsToFolder = (link: string): boolean => attempt(() => statSync(link).isDirectory()) ?? false;
