import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { fill, namesIn } from "../../../src/config/template.ts";
import type { ToolSettings } from "../../../src/config/tool-schema.ts";
import { attempt } from "../../../src/contract/errors.ts";
import {
  EVERY_PATH,
  EVERYTHING,
  type Footprint,
  file,
  key,
  type Resource,
  UNKNOWN,
} from "../../../src/contract/footprint.ts";
import type { Mention, Tool } from "../../../src/contract/tool.ts";
import type { Input } from "./input.ts";

const FILE = /^file:\s*/i;

/**
 * The footprint of one call. With `values`, the resources are templates such as `host:{host}`. Without them, as when a
 * tool's `footprint` function has returned them, braces and stars are plain text. `own` lists the files of its code.
 */
export function footprintOf(declared: ToolSettings, own: readonly string[], values?: Values): Footprint {
  const { reads = [], writes } = declared;
  if (!declared.reads && !writes) return UNKNOWN;
  const resolve = (text: string): Resource[] => (values ? resourcesOf(text, values) : [literalResource(text)]);
  const isFile = (text: string): boolean => (values ? FILE.test(text) : text.startsWith("file:"));
  // A call also reads the tool's own code. A tool that names no file at all may read any of them.
  const ownCode = own.map((path): Resource => ({ kind: "path", path, own: true }));
  const implied = reads.some(isFile) || writes?.some(isFile) ? ownCode : [EVERY_PATH];
  return { reads: [...reads.flatMap(resolve), ...implied], ...(writes && { writes: writes.flatMap(resolve) }) };
}

/** The names of a tool's inputs, and what one call gives them. */
type Values = { readonly names: readonly string[]; readonly input: Input };

function literalResource(text: string): Resource {
  if (text === "*") return EVERYTHING;
  return text.startsWith("file:") ? file(text.slice("file:".length)) : key(text);
}

function resourcesOf(template: string, { names, input }: Values): Resource[] {
  // If an input is left out, we cannot know what the template stands for, so it stands for everything of its kind.
  const lacksInput = namesIn(template, names).some((name) => input[name] === undefined || input[name] === null);
  if (!FILE.test(template)) {
    if (lacksInput || template.includes("*")) return [EVERYTHING];
    return fill(template.replace(/:\s+/, ":"), names, input).map(key);
  }
  if (lacksInput) return [EVERY_PATH];
  const [beforeStar = "", ...stars] = template.replace(FILE, "").split("*");
  return fill(beforeStar, names, input).flatMap((text) => {
    if (stars.length === 0) return file(text || ".");
    // A glob stands for the folder that it starts from. The text before the star is kept too, as it may name a secret.
    const folder = text.replace(/[^/]*$/, "");
    return [file(folder || "."), ...(text !== folder && namesIn(beforeStar, names).length > 0 ? [file(text)] : [])];
  });
}

interface ToolFolders {
  readonly workspace: string;
  /** Where the tool runs. For a tool of a project config above the workspace, that is the config's folder. */
  readonly root: string;
  /** A server's own working folder, if it has one. */
  readonly cwd?: string;
}

/** Makes a tool's relative paths start from the folder that it runs in, and tells the policy which paths its input names. */
export function inToolFolder<Own extends Tool>(tool: Own, { workspace, root, cwd }: ToolFolders): Own {
  const isAbove = root !== workspace;
  const where = ` It runs in ${root}, and relative paths in its input start there.`;
  return {
    ...tool,
    scheduling: `${tool.scheduling}${isAbove ? where : ""}`,
    async prepare(input) {
      const prepared = await tool.prepare(input);
      if (prepared.kind !== "runnable") return prepared;
      const footprint = fromFolders(prepared.footprint, { workspace, root, cwd });
      const call = { ...prepared, footprint, mentions: namedPaths(input, cwd ? [root, cwd] : [root]) };
      if (!isAbove) return call;
      return { ...call, folder: root, run: (context) => prepared.run({ ...context, root }) };
    },
  };
}

/** A server may take a relative path from the project or from its own folder, so the call is ordered by both. */
function fromFolders({ reads, writes }: Footprint, { workspace, root, cwd = root }: ToolFolders): Footprint {
  const move = (resource: Resource): Resource[] => {
    if (resource.kind !== "path" || isAbsolute(resource.path) || /^~(\/|$)/.test(resource.path)) return [resource];
    const inRoot = root === workspace ? resource : { ...resource, path: `${root}/${resource.path}` };
    return cwd === root ? [inRoot] : [inRoot, { ...resource, path: `${cwd}/${resource.path}`, own: true }];
  };
  return { ...(reads && { reads: reads.flatMap(move) }), ...(writes && { writes: writes.flatMap(move) }) };
}

const MAX_PATH_LENGTH = 4096;
const PATH_KEY = /(path|file|filename|file_name|dir|directory|folder|ur[il]|source|src|target)s?$/i;

/**
 * Finds the texts in an input that may name a file, so that the policy can guard secrets whatever the tool declares.
 * A text under a key such as `path` always counts. Any other text counts only if that file exists, so that the words
 * `process.env` are not taken for a secret.
 */
function namedPaths(input: unknown, folders: readonly string[]): Mention[] {
  const mentions: Mention[] = [];
  const pending: [key: string, value: unknown][] = [["", input]];
  for (const [key, value] of pending) {
    if (Array.isArray(value)) for (const item of value) pending.push([key, item]);
    else if (typeof value === "object" && value !== null)
      for (const entry of Object.entries(value)) pending.push(entry);
    const path = typeof value === "string" ? pathIn(value) : undefined;
    if (path === undefined) continue;
    const onlyIf = PATH_KEY.test(key) || path !== value ? undefined : "is-file";
    const paths = isAbsolute(path) || path.startsWith("~/") ? [path] : folders.map((folder) => `${folder}/${path}`);
    mentions.push(...paths.map((it): Mention => ({ path: it, onlyIf })));
  }
  return mentions;
}

function pathIn(text: string): string | undefined {
  if (text === "" || text.length > MAX_PATH_LENGTH || /[\0\n]/.test(text)) return undefined;
  if (!/^file:/i.test(text)) return /^[a-z][a-z\d+.-]*:\/\//i.test(text) ? undefined : text;
  return attempt(() => fileURLToPath(text)) ?? text.replace(/^file:(\/\/)?/i, "");
}
