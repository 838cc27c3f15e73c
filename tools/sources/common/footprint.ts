import { fill, namesIn } from "../../../src/config/template.ts";
import {
  EVERY_PATH,
  EVERYTHING,
  type Footprint,
  file,
  key,
  type Resource,
  UNKNOWN,
} from "../../../src/contract/footprint.ts";
import type { Input } from "./input.ts";

export interface ReadsAndWrites<Item = string> {
  readonly reads?: readonly Item[];
  readonly writes?: readonly Item[];
}

const FILE = /^file:\s*/i;

/** The footprint of one call, from templates such as `host:{host}`. `own` lists the files of the tool's code. */
export function footprintOf(
  declared: ReadsAndWrites,
  names: readonly string[],
  input: Input,
  own: readonly string[],
): Footprint {
  const resolve = (templates?: readonly string[]) => templates?.flatMap((it) => resourcesOf(it, names, input));
  const { reads = [], writes = [] } = declared;
  const namesFiles = [...reads, ...writes].some((template) => FILE.test(template));
  return withImpliedReads({ reads: resolve(declared.reads), writes: resolve(declared.writes) }, own, namesFiles);
}

/** The footprint that a tool's `footprint` function returned. Braces and stars inside a resource are plain text here. */
export function literalFootprint({ reads, writes }: ReadsAndWrites, own: readonly string[]): Footprint {
  const resourceOf = (text: string): Resource =>
    text === "*" ? EVERYTHING : text.startsWith("file:") ? file(text.slice("file:".length)) : key(text);
  const namesFiles = [...(reads ?? []), ...(writes ?? [])].some((text) => text.startsWith("file:"));
  return withImpliedReads({ reads: reads?.map(resourceOf), writes: writes?.map(resourceOf) }, own, namesFiles);
}

/** Adds the tool's own code to what a call reads. A tool that names no file at all may read any of them. */
function withImpliedReads(
  { reads, writes }: ReadsAndWrites<Resource>,
  own: readonly string[],
  namesFiles: boolean,
): Footprint {
  if (!reads && !writes) return UNKNOWN;
  const implied = namesFiles ? own.map((path): Resource => ({ kind: "path", path, own: true })) : [EVERY_PATH];
  return { reads: [...(reads ?? []), ...implied], ...(writes && { writes }) };
}

function resourcesOf(template: string, names: readonly string[], input: Input): Resource[] {
  // If an input is left out, we cannot know what the template stands for, so it stands for everything of its kind.
  const lacksInput = namesIn(template, names).some((name) => input[name] === undefined || input[name] === null);
  if (!FILE.test(template)) {
    return lacksInput || template.includes("*")
      ? [EVERYTHING]
      : fill(template.replace(/:\s+/, ":"), names, input).map(key);
  }
  if (lacksInput) return [EVERY_PATH];
  const path = template.replace(FILE, "");
  const [beforeStar = "", ...stars] = path.split("*");
  return fill(beforeStar, names, input).flatMap((text) => {
    if (stars.length === 0) return file(text || ".");
    // A glob stands for the folder that it starts from. The text before the star is kept too, as it may name a secret.
    const folder = text.replace(/[^/]*$/, "");
    return [file(folder || "."), ...(text !== folder && namesIn(beforeStar, names).length > 0 ? [file(text)] : [])];
  });
}
