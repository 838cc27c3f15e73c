import { isUtf8 } from "node:buffer";
import { type Dirent, lstatSync, readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { attempt } from "../contract/errors.ts";

// None of these functions throws, because tools read trees that change meanwhile and hold other users' files. A
// file name may not be UTF-8 (CP949, say). Its high bytes are then stored as lone surrogates, so that none is lost.

/** A path in the form that the functions of node:fs take. */
export function onDisk(path: string): string | Buffer {
  if (path.isWellFormed()) return path;
  const bytesOf = (character: string): Buffer =>
    character.isWellFormed() ? Buffer.from(character) : Buffer.of(character.charCodeAt(0) - 0xdc00);
  return Buffer.concat([...path].map(bytesOf));
}

export function nameFrom(bytes: Buffer): string {
  return isUtf8(bytes)
    ? bytes.toString()
    : String.fromCharCode(...[...bytes].map((byte) => (byte < 0x80 ? byte : 0xdc00 + byte)));
}

export interface FolderEntry {
  readonly name: string;
  readonly type: Pick<Dirent, "isFile" | "isDirectory" | "isSocket" | "isFIFO">;
}

export function entriesOf(folder: string): FolderEntry[] | undefined {
  const entries = attempt(() => readdirSync(onDisk(folder), { withFileTypes: true }));
  if (!entries?.some(({ name }) => name.includes("\ufffd"))) return entries?.map((type) => ({ name: type.name, type }));
  return namesIn(folder)?.flatMap((name) => {
    const type = statsOf(`${folder}/${name}`);
    return type ? { name, type } : [];
  });
}

export function namesIn(folder: string): string[] | undefined {
  return attempt(() => readdirSync(onDisk(folder), "buffer"))?.map(nameFrom);
}

export const statsOf = (path: string): Stats | undefined =>
  attempt(() => lstatSync(onDisk(path), { throwIfNoEntry: false }));

/** A text that changes whenever the file is written, replaced or given other attributes. */
export const signatureOf = (stats: Stats | undefined): string =>
  stats ? [stats.dev, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join(":") : "absent";

/** A file's text. It is empty if the file cannot be read, or is a pipe that would block. */
export function readTextOrEmpty(path: string): string {
  return attempt(() => (statSync(onDisk(path)).isFile() ? readFileSync(onDisk(path), "utf8") : "")) ?? "";
}
