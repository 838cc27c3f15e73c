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

export interface Declared<Item = string> {
  readonly reads?: readonly Item[];
  readonly writes?: readonly Item[];
}

const FILE = /^file:\s*/i;

/** The footprint of one call, from templates such as `host:{host}`. `own` are the files that the tool runs. */
export function footprintOf(
  declared: Declared,
  names: readonly string[],
  input: Input,
  own: readonly string[],
): Footprint {
  const resolve = (templates?: readonly string[]) => templates?.flatMap((it) => resourcesOf(it, names, input));
  const { reads = [], writes = [] } = declared;
  const namesFiles = [...reads, ...writes].some((template) => FILE.test(template));
  return completed({ reads: resolve(declared.reads), writes: resolve(declared.writes) }, own, namesFiles);
}

/** The same from resources that a module has worked out, in which braces and stars are only characters. */
export function literalFootprint({ reads, writes }: Declared, own: readonly string[]): Footprint {
  const resourceOf = (text: string): Resource =>
    text === "*" ? EVERYTHING : text.startsWith("file:") ? file(text.slice("file:".length)) : key(text);
  const namesFiles = [...(reads ?? []), ...(writes ?? [])].some((text) => text.startsWith("file:"));
  return completed({ reads: reads?.map(resourceOf), writes: writes?.map(resourceOf) }, own, namesFiles);
}

/** A call has to wait for an earlier edit of its script, or of whatever files it never mentioned. */
function completed({ reads, writes }: Declared<Resource>, own: readonly string[], namesFiles: boolean): Footprint {
  if (!reads && !writes) return UNKNOWN;
  const implied = namesFiles ? own.map((path): Resource => ({ kind: "path", path, own: true })) : [EVERY_PATH];
  return { reads: [...(reads ?? []), ...implied], ...(writes && { writes }) };
}

function resourcesOf(template: string, names: readonly string[], input: Input): Resource[] {
  // What an input that is left out stands for cannot be known, so it may be anything of its kind.
  const isOpen = namesIn(template, names).some((name) => input[name] === undefined || input[name] === null);
  if (!FILE.test(template)) {
    return isOpen || template.includes("*") ? [EVERYTHING] : fill(template.replace(/:\s+/, ":"), names, input).map(key);
  }
  if (isOpen) return [EVERY_PATH];
  const path = template.replace(FILE, "");
  const [beforeStar = "", ...stars] = path.split("*");
  return fill(beforeStar, names, input).flatMap((text) => {
    if (stars.length === 0) return file(text || ".");
    // A glob stands for the folder that it starts from. A value just ahead of the star may name a secret by itself.
    const folder = text.replace(/[^/]*$/, "");
    return [file(folder || "."), ...(text !== folder && namesIn(beforeStar, names).length > 0 ? [file(text)] : [])];
  });
}
