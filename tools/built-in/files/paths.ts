import { basename, dirname } from "node:path";
import * as z from "zod";
import { editDistance } from "../../../src/contract/text.ts";
import { namesIn } from "../../../src/workspace/disk.ts";
import { identify, MAX_PATH_BYTES } from "../../../src/workspace/identity.ts";

const MAX_PATH_SEGMENTS = 256;

/** A path that may also be empty. */
export const anyPath = z
  .string()
  .refine((text) => !text.includes("\0"), "a path cannot hold a NUL character")
  .refine(
    (text) => Buffer.byteLength(text) <= MAX_PATH_BYTES && text.split("/").length <= MAX_PATH_SEGMENTS,
    "a path may have at most 4,096 bytes and 256 segments",
  );

export const path = anyPath.min(1).describe("From the workspace, or absolute");

export const encoding = z.string().optional().describe("If not UTF-8: cp949, latin1, utf-16le…");

const MAX_NAMES = 5;

/** The error for a path that does not exist. It spells out a name that only looks the same, or is one typo away. */
export function noSuchFile(name: string, real: string): Error {
  const firstMissing = identify("/", real).missing.at(-1) ?? real;
  const wanted = appearanceOf(basename(firstMissing));
  const entries = namesIn(dirname(firstMissing)) ?? [];
  const folderHas = (names: string[], advice: string): Error =>
    new Error(
      `${name} does not exist. Where it says ${spelledOut(basename(firstMissing))}, the folder has ${names.slice(0, MAX_NAMES).map(spelledOut).join(" and ")}. ${advice}`,
    );

  const lookalikes = entries.filter((entry) => appearanceOf(entry) === wanted);
  if (lookalikes.length > 0) return folderHas(lookalikes, "Use that exact name.");
  const similar = entries.filter((entry) => isOneTypoAway(appearanceOf(entry), wanted));
  if (similar.length > 0) return folderHas(similar, "If that is what was meant, call again with that name.");
  return new Error(`${name} does not exist. Check the path, or find the file with search_files.`);
}

/** Names with different numbers, such as those of two years' reports, are different files and not a typo. */
function isOneTypoAway(a: string, b: string): boolean {
  const digitsOf = (name: string): string => name.replace(/\D/g, "");
  return Math.abs(a.length - b.length) <= 1 && digitsOf(a) === digitsOf(b) && editDistance(a, b) === 1;
}

/** Drops the differences that people and models do not see or do not type: kinds of spaces, quotes and dashes, and case. */
function appearanceOf(name: string): string {
  return name
    .replace(/[‘’ʼ´`′]/g, "'")
    .replace(/[“”″]/g, '"')
    .normalize("NFKC")
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .replace(/[\p{Pd}−]/gu, "-")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();
}

/** A JSON string in which the characters that are easily mistaken are escapes. */
function spelledOut(name: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(name).replace(/[^\p{ASCII}\p{L}\p{N}]/gu, (character) =>
    character.split("").map(escaped).join(""),
  );
}
