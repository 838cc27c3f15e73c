import { basename, dirname } from "node:path";
import { identify } from "../../../src/workspace/identity.ts";
import { namesIn } from "../../common/disk.ts";

/** The error for a path that does not exist. If a name that only looks the same does, the error spells that out. */
export function noSuchFile(name: string, real: string): Error {
  const firstMissing = identify("/", real).missing.at(-1) ?? real;
  const lookalikes = lookalikesOf(firstMissing);
  if (lookalikes.length === 0)
    return new Error(`${name} does not exist. Check the path, or find the file with search_files.`);
  const names = lookalikes.slice(0, 5).map(spelledOut).join(" and ");
  return new Error(
    `${name} does not exist. Where it says ${spelledOut(basename(firstMissing))}, the folder has ${names}. Use that exact name.`,
  );
}

function lookalikesOf(path: string): string[] {
  const wanted = appearanceOf(basename(path));
  return namesIn(dirname(path))?.filter((entry) => appearanceOf(entry) === wanted) ?? [];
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
