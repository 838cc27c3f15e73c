import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { SlashCommand } from "../../contract/agent.ts";
import { attempt } from "../../contract/errors.ts";
import { foldCase } from "../../contract/text.ts";
import { isFile, leadsToFolder } from "../../workspace/files.ts";
import { displayPath, expandHome } from "../../workspace/identity.ts";
import { graphemes } from "../text/line.ts";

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
  /** The choice does not begin with what was typed, but holds it somewhere in its path. */
  readonly isElsewhere?: true;
}

export interface Sources {
  readonly commands: readonly CommandInfo[];
  readonly root: string;
  /** Yields the workspace's files, as paths from its root. */
  listFiles(): AsyncIterable<string>;
}

/** Offers commands and `@` paths for the text before the caret. `onLoaded` is called when more files are known. */
export function suggester({ commands, root, listFiles }: Sources, onLoaded: () => void): (text: string) => Completions {
  const findFiles = fileFinder(listFiles, onLoaded);
  return (before) => completeMention(before, root, findFiles) ?? completeCommand(before, commands);
}

function completeCommand(before: string, commands: readonly CommandInfo[]): Completions {
  const typed = /^\/([^\s/]*)$/.exec(before)?.[1];
  const choices = commands
    .filter(({ name }) => typed !== undefined && foldCase(name).startsWith(foldCase(typed)))
    .map((command) => ({ text: `/${command.name} `, label: usageOf(command), note: command.description }));
  return { start: 0, choices };
}

/** Completes an `@path` that ends at the caret, and quotes it if a name has spaces. Returns nothing elsewhere. */
function completeMention(before: string, root: string, find: FileFinder): Completions | undefined {
  const typed = /(?:^|[\s(])@("[^"\n]*|[^\s"]*)$/.exec(before.slice(-1000))?.[1];
  if (typed === undefined) return undefined;
  const wanted = typed.replace(/^"/, "");
  const paths = pathsFrom(wanted, root);
  // All choices are quoted or none is, so that they still share a beginning for the first Tab to add.
  const isQuoted = typed.startsWith('"') || paths.some(({ text }) => /\s/.test(text.trimEnd()));
  const choices = isQuoted ? paths.map((path) => ({ ...path, text: `"${path.text.replace(/ $/, '" ')}` })) : paths;
  const elsewhere = find(wanted)
    .filter((path) => !foldCase(path).startsWith(foldCase(wanted)))
    .map((path): Choice => ({ text: `${quotedIfSpaced(path)} `, label: path, isElsewhere: true }));
  return { start: before.length - typed.length, choices: [...choices, ...elsewhere] };
}

const quotedIfSpaced = (path: string): string => (/\s/.test(path) ? `"${path}"` : path);

const MAX_DROPPED_LENGTH = 10_000;
const IMAGE_NAME = /\.(?:png|jpe?g|gif|webp)$/i;
/** A terminal writes a dragged file's path as a word of the shell: in quotes, or with backslashes. */
const SHELL_WORD = /(?:'[^']*'|"[^"]*"|\\.|[^ \n'"\\])+/g;

/** If a text is nothing but paths of images, as after dragging them in, returns each file and the mention that attaches it. */
export function droppedImages(text: string, root: string): { file: string; mention: string }[] {
  if (text.length > MAX_DROPPED_LENGTH || !IMAGE_NAME.test(text.trimEnd().replace(/['"]$/, ""))) return [];
  const words = (text.match(SHELL_WORD) ?? []).map((word) => word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, "$1$2$3"));
  const isImage = (path: string): boolean =>
    IMAGE_NAME.test(path) && !/["\n]/.test(path) && isFile(resolve(root, expandHome(path)));
  const paths = [text.trim().split("\n"), words]
    .map((reading) => reading.map((word) => attempt(() => fileURLToPath(word)) ?? word))
    .find((reading) => reading.every(isImage));
  return (paths ?? []).map((path) => ({
    file: resolve(root, expandHome(path)),
    mention: `@${quotedIfSpaced(displayPath(root, path))}`,
  }));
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
  const stem = foldCase(typed.slice(folder.length));
  const place = resolve(root, expandHome(folder));
  return (attempt(() => readdirSync(place, { withFileTypes: true })) ?? [])
    .filter(({ name }) => foldCase(name).startsWith(stem) && (stem !== "" || !name.startsWith(".")))
    .map((entry) => {
      const isFolder = entry.isSymbolicLink() ? leadsToFolder(resolve(place, entry.name)) : entry.isDirectory();
      const label = entry.name.normalize() + (isFolder ? "/" : "");
      return { text: folder + label + (isFolder ? "" : " "), label };
    })
    .sort((a, b) => (a.label < b.label ? -1 : 1));
}

const MAX_FILES = 300_000;
const MAX_MATCHES = 50;
/** A list that is older than this is read again, since files come and go while the agent works. */
const FRESH_MS = 10_000;

/** Returns the best matches among the files that are known so far. */
type FileFinder = (typed: string) => string[];

/** Finds the workspace's files by any part of their paths. The list is read in the background. */
function fileFinder(listFiles: Sources["listFiles"], onLoaded: () => void): FileFinder {
  let shortestFirst: { path: string; key: string }[] = [];
  let staleAt = 0;
  const load = async (): Promise<void> => {
    staleAt = Infinity;
    const files = [];
    try {
      for await (const path of listFiles())
        if (files.push({ path: path.normalize(), key: foldCase(path) }) >= MAX_FILES) break;
    } catch {
      // Without a list, paths are still completed folder by folder.
    }
    shortestFirst = files.sort((a, b) => a.path.length - b.path.length);
    staleAt = performance.now() + FRESH_MS;
    onLoaded();
  };
  return (typed) => {
    if (performance.now() >= staleAt) void load();
    const matches = new Set<string>();
    for (const isMatch of typed ? testsFor(foldCase(typed)) : [])
      for (const { path, key } of shortestFirst)
        if (isMatch(key) && matches.add(path).size === MAX_MATCHES) return [...matches];
    return [...matches];
  };
}

/** A match in the file's own name is best, then one anywhere in the path, and then the same letters with gaps. */
function testsFor(wanted: string): ((path: string) => boolean)[] {
  const letters = [...wanted];
  const nameAt = (path: string): number => path.lastIndexOf("/") + 1;
  return [
    (path) => path.startsWith(wanted, nameAt(path)),
    (path) => path.includes(wanted, nameAt(path)),
    (path) => path.includes(wanted),
    (path) => {
      let next = 0;
      return letters.every((letter) => {
        next = path.indexOf(letter, next) + 1;
        return next > 0;
      });
    },
  ];
}
