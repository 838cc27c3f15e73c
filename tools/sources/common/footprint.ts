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

type Declared = Pick<ToolSettings, "reads" | "writes">;

const FILE = /^file:\s*/i;

/** The footprint of one call, from templates such as `host:{host}`. `own` lists the files of the tool's code. */
export const templateFootprint = (
  declared: Declared,
  names: string[],
  input: Input,
  own: readonly string[],
): Footprint => footprintOf(declared, own, FILE, (template) => resourcesOf(template, names, input));

/** The footprint that a tool's `footprint` function returned. Braces and stars inside a resource are plain text here. */
export const literalFootprint = (stated: Declared, own: readonly string[]): Footprint =>
  footprintOf(stated, own, /^file:/, (text) => {
    if (text === "*") return [EVERYTHING];
    return [text.startsWith("file:") ? file(text.slice("file:".length)) : key(text)];
  });

/** Adds the tool's own code to what a call reads. A tool that names no file at all may read any of them. */
function footprintOf(
  declared: Declared,
  own: readonly string[],
  fileMark: RegExp,
  resolve: (text: string) => Resource[],
): Footprint {
  const { reads = [], writes } = declared;
  if (!declared.reads && !writes) return UNKNOWN;
  const namesFiles = [...reads, ...(writes ?? [])].some((text) => fileMark.test(text));
  const implied = namesFiles ? own.map((path): Resource => ({ kind: "path", path, own: true })) : [EVERY_PATH];
  return { reads: [...reads.flatMap(resolve), ...implied], ...(writes && { writes: writes.flatMap(resolve) }) };
}

function resourcesOf(template: string, names: readonly string[], input: Input): Resource[] {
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
