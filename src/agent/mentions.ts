import { resolve } from "node:path";
import { isFile } from "../workspace/files.ts";
import { expandHome } from "../workspace/identity.ts";

/** An `@` that starts a word, which the one in an e-mail address does not. The path is quoted, or runs to a space. */
const MENTION = /(?<=^|[\s([{<"'“‘「,;:])@(?=(?:["“]([^"”\n]{1,1000})["”]|(\S{1,1000})))/gu;
/** Punctuation that ends a path. A full stop does not if a name goes on after it, as in `a.ts.bak`. */
const PUNCTUATION = /^(?:\.(?![\p{L}\p{N}])|[,;:!?#)\]}>"'”’」。、…])/u;
const ENDS_IN_CJK = /[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]$/u;
const PARTICLES =
  /^(?:[은는이가을를의에와과도만로랑나]|에서|으로|부터|까지|처럼|보다|하고|에게|대로){1,3}(?![\p{L}\p{N}]|\.[\p{L}\p{N}])/u;
const EXTENSION = /^.*\.[a-z][a-z\d]{0,4}(?![\w./-]*\w)/i;
/** Each reading of a word costs a look at the disk, and a pasted text may hold thousands of words with an `@`. */
const MAX_READINGS = 12;

export interface Mentions {
  /** The files that exist, each once, as paths that `read_file` takes. */
  readonly files: string[];
  /** What was surely meant as a file, and is none. */
  readonly missing: string[];
}

/** Finds the `@path` words of a prompt. Only the name of a file counts, so `@types/node` stays text. */
export function mentionsIn(prompt: string, root: string): Mentions {
  const [files, missing] = [new Set<string>(), new Set<string>()];
  for (const [, quoted, word = ""] of prompt.normalize().matchAll(MENTION)) {
    const readings = quoted === undefined ? readingsOf(word) : [quoted];
    const file = readings.flatMap(spellingsOf).find((path) => isFile(resolve(root, path)));
    const meant = quoted ?? EXTENSION.exec(word)?.[0];
    if (file !== undefined) files.add(file);
    else if (meant !== undefined) missing.add(meant);
  }
  return { files: [...files], missing: [...missing] };
}

/** The word itself, and then its beginnings that are followed by punctuation or a particle, the longest first. */
function readingsOf(word: string): string[] {
  const readings: string[] = [];
  for (let end = 1; end < word.length && readings.length < MAX_READINGS; end++) {
    const [path, rest] = [word.slice(0, end), word.slice(end)];
    // Korean attaches a particle without a space. After a Korean name, any other syllable is more of the name.
    const isParticle = ENDS_IN_CJK.test(path) ? PARTICLES.test(rest) : ENDS_IN_CJK.test(rest.charAt(0));
    if (isParticle || PUNCTUATION.test(rest)) readings.unshift(path);
  }
  return [word, ...readings];
}

/** A keyboard types composed Hangul, but a file that came from macOS may have a decomposed name. */
function spellingsOf(typed: string): string[] {
  const path = expandHome(typed);
  return [...new Set([path, path.normalize("NFD"), path.replace(/[^/]*$/, (name) => name.normalize("NFD"))])];
}
