import { createHash } from "node:crypto";
import { relative } from "node:path";
import { deflateSync } from "node:zlib";
import { digestIn, isFolder } from "../contract/changes.ts";
import { unifiedHunks } from "./diff.ts";
import { isText, modeIn, type NetChange } from "./file-diffs.ts";

/** One side of a change, as git sees it. A link's bytes are its target. */
interface Blob {
  readonly name: string;
  readonly mode: "100644" | "100755" | "120000";
  readonly bytes: Buffer;
}

const BASE_85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const LINE_LENGTHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/**
 * A change as a patch for `git apply`, with paths from the folder `top`. It is empty for a change that git does not
 * track, such as a folder's, and undefined if a version of the file is no longer kept.
 */
export async function gitPatch(change: NetChange, top: string): Promise<Buffer | undefined> {
  const blobOf = async (side: "before" | "after", path: string): Promise<Blob | null | undefined> => {
    const [state, name] = [change[side], relative(top, path)];
    if (!state || isFolder(state)) return null;
    if (state.kind === "link") return { name, mode: "120000", bytes: Buffer.from(state.target) };
    const mode = (modeIn(state) ?? modeIn(change.before) ?? modeIn(change.after) ?? 0) & 0o100 ? "100755" : "100644";
    const bytes = digestIn(change.before) === digestIn(change.after) ? Buffer.alloc(0) : await change.read(side);
    return bytes && { name, mode, bytes };
  };
  const [old, next] = await Promise.all([blobOf("before", change.from ?? change.path), blobOf("after", change.path)]);
  if (old === undefined || next === undefined) return undefined;
  // Git cannot turn a file into a link or a link into a file, so the one is deleted and the other made.
  const changesKind = old && next && (old.mode === "120000") !== (next.mode === "120000");
  // Latin-1 has one character for each byte, so text in any encoding passes through unchanged.
  return Buffer.from(changesKind ? patchOf(old, null) + patchOf(null, next) : patchOf(old, next), "latin1");
}

function patchOf(old: Blob | null, next: Blob | null): string {
  const [from, to] = [(old ?? next)?.name, (next ?? old)?.name];
  if (from === undefined || to === undefined) return "";
  const lines = [
    ...(!old ? [`new file mode ${next?.mode}`] : []),
    ...(!next ? [`deleted file mode ${old?.mode}`] : []),
    ...(old && next && old.mode !== next.mode ? [`old mode ${old.mode}`, `new mode ${next.mode}`] : []),
    ...(from !== to ? [`rename from ${quoted(from)}`, `rename to ${quoted(to)}`] : []),
    ...contentLines(old, next),
  ];
  return lines.length > 0 ? `diff --git ${quoted(`a/${from}`)} ${quoted(`b/${to}`)}\n${lines.join("\n")}\n` : "";
}

function contentLines(old: Blob | null, next: Blob | null): string[] {
  const [before, after] = [old?.bytes ?? Buffer.alloc(0), next?.bytes ?? Buffer.alloc(0)];
  if (before.equals(after)) return [];
  // The second literal lets `git apply -R` restore the old bytes.
  if (!isText(before) || !isText(after))
    return [`index ${idOf(old)}..${idOf(next)}`, "GIT binary patch", literal(after), literal(before)];
  // A tab marks the end of a name that has spaces.
  const name = (prefix: string, blob: Blob | null): string =>
    blob ? quoted(prefix + blob.name) + (blob.name.includes(" ") ? "\t" : "") : "/dev/null";
  const hunks = unifiedHunks(before.toString("latin1"), after.toString("latin1"));
  return [`--- ${name("a/", old)}`, `+++ ${name("b/", next)}`, hunks];
}

/** Git's name for these contents. It applies a binary patch only to a file that has it. */
function idOf(blob: Blob | null): string {
  if (!blob) return "0".repeat(40);
  return createHash("sha1").update(`blob ${blob.bytes.length}\0`).update(blob.bytes).digest("hex");
}

/** The bytes, deflated and written in base 85. Each line starts with a letter that says how many bytes it holds. */
function literal(bytes: Buffer): string {
  const packed = deflateSync(bytes);
  const padded = Buffer.concat([packed, Buffer.alloc(3)]);
  const lines = [`literal ${bytes.length}`];
  for (let start = 0; start < packed.length; start += LINE_LENGTHS.length) {
    const length = Math.min(LINE_LENGTHS.length, packed.length - start);
    const line = [LINE_LENGTHS.charAt(length - 1)];
    for (let at = start; at < start + length; at += 4)
      for (let unit = 85 ** 4; unit >= 1; unit /= 85)
        line.push(BASE_85.charAt(Math.floor(padded.readUInt32BE(at) / unit) % 85));
    lines.push(line.join(""));
  }
  return `${lines.join("\n")}\n`;
}

/** A name with a quote, a backslash or a control character is written as a C string. It is returned as Latin-1. */
function quoted(name: string): string {
  const octal = (character: string): string => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`;
  const bytes = Buffer.from(name).toString("latin1");
  const escaped = bytes.replace(/["\\]|[^ -~\x80-\xff]/g, octal);
  return escaped === bytes ? bytes : `"${escaped}"`;
}
