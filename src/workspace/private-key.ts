import { readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";

/** Larger files are not searched for keys. */
export const MAX_KEY_FILE_BYTES = 2 ** 20;

/** Every file that holds a private key has one of these texts, so a search for them finds all candidates. */
export const KEY_HINTS: readonly string[] = [
  "PRIVATE KEY",
  "PuTTY-User-Key-File",
  "AGE-SECRET-KEY-",
  "client-key-data",
];

const HEADER = "-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}";
// Inside JSON, YAML or code, a line break may be written as an escape and stand between quotes.
const LINE_BREAK = `(?:[\\s"'+,]|\\\\{1,2}[rn]){1,80}`;
const PEM_FIELD = `(?:[\\w-]{1,30}: [^\\n\\\\]{1,200}(?=[\\r\\n\\\\])${LINE_BREAK})`;

/** Code that only names the header holds no key. So a header counts if it opens the file, or has key data after it. */
const PRIVATE_KEY = new RegExp(
  [
    `^\\s{0,80}${HEADER}`,
    `${HEADER}${LINE_BREAK}${PEM_FIELD}{0,4}[A-Za-z0-9+/]{60}`,
    "^PuTTY-User-Key-File-\\d",
    "AGE-SECRET-KEY-1[A-Z0-9]{58}",
    `client-key-data"?: *"?[A-Za-z0-9+/]{60}`,
  ].join("|"),
);

export const isPrivateKey = (bytes: Buffer): boolean =>
  KEY_HINTS.some((hint) => bytes.includes(hint)) && PRIVATE_KEY.test(bytes.toString());

let last: { stamp: string; holdsKey: boolean } | undefined;

/** Whether a file holds a private key, whatever its name. A file that cannot be read leaks nothing. */
export function holdsPrivateKey(real: string | Buffer): boolean {
  try {
    const stats = statSync(real, { throwIfNoEntry: false });
    // A search reports a name that is not UTF-8 with U+FFFD in it.
    if (!stats && typeof real === "string" && real.includes("\ufffd")) return rawPathsOf(real).some(holdsPrivateKey);
    if (!stats?.isFile() || stats.size === 0 || stats.size > MAX_KEY_FILE_BYTES) return false;
    // A search asks about the same file once for each matching line.
    const stamp = `${real} ${stats.ino} ${stats.size} ${stats.ctimeMs}`;
    if (last?.stamp === stamp) return last.holdsKey;
    const bytes = readFileSync(real);
    last = { stamp, holdsKey: isPrivateKey(bytes) };
    return last.holdsKey;
  } catch {
    return false;
  }
}

/** Finds the real paths, which are not valid UTF-8, that decode to this text. */
function rawPathsOf(path: string): Buffer[] {
  if (!path.includes("\ufffd")) return [Buffer.from(path)];
  return rawPathsOf(dirname(path)).flatMap((folder) =>
    readdirSync(folder, "buffer")
      .filter((name) => name.toString() === basename(path))
      .map((name) => Buffer.concat([folder, Buffer.from("/"), name])),
  );
}
