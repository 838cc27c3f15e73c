// JSON Schema allows keywords and formats that it does not define, and a validator skips them. A name is therefore
// reported only when it is so close to a standard one that its author must have meant that.

import { editDistance } from "../contract/edit-distance.ts";
import { isKeyword, KEYWORD_RULES } from "./keywords.ts";

const FORMATS = "date-time date time duration email hostname ipv4 ipv6 uri uri-reference uri-template uuid regex".split(
  " ",
);

/** Names that other validation libraries use, and that a schema's author may type from habit. */
const SYNONYMS = new Map([
  ["min", "minimum"],
  ["max", "maximum"],
  ["minlen", "minLength"],
  ["maxlen", "maxLength"],
  ["regex", "pattern"],
  ["unique", "uniqueItems"],
]);

/** Ordinary words that are one typo away from a keyword, and that schemas use for notes of their own. */
const ORDINARY_WORDS = new Set(["cost", "formal", "definition", "when", "note"]);

/** A word of this length is hardly ever one typo away from a keyword by chance. */
const LONG_WORD = 6;

/** The keyword that a schema's author meant by an unknown `name`, or undefined if it may be an extension. */
export function intendedKeyword(name: string, value: unknown): string | undefined {
  if (isKeyword(name) || name.startsWith("x-") || name.length > 40 || ORDINARY_WORDS.has(name)) return undefined;
  const typed = fold(name);
  const candidates = [...KEYWORD_RULES].flatMap(([keyword, { accepts }]) => {
    const folded = fold(keyword);
    if (folded === typed) return { keyword, typos: 0 };
    // An extension often adds a word to a keyword, as `requiredIf` does.
    if (name.startsWith(keyword) && /^[A-Z_-]/.test(name.slice(keyword.length))) return [];
    if (Math.abs(typed.length - folded.length) > 2 && !SYNONYMS.has(typed)) return [];
    const isVariant = SYNONYMS.get(typed) === keyword || singular(typed) === singular(folded);
    const typos = isVariant ? 1 : editDistance(typed, folded);
    // If the value is of the kind that the keyword takes, that is further evidence, so one more typo is allowed.
    const allowed = Number(folded.length >= LONG_WORD && !SYNONYMS.has(typed)) + Number(accepts(value));
    return typos <= allowed && typed.length > 2 ? { keyword, typos } : [];
  });
  return candidates.sort((a, b) => a.typos - b.typos)[0]?.keyword;
}

/** The format that a schema's author meant by an unknown one, such as `datetime`. */
export function intendedFormat(name: string): string | undefined {
  if (FORMATS.includes(name)) return undefined;
  const letters = (word: string): string => [...fold(word)].sort().join("");
  return FORMATS.find((format) => letters(format) === letters(name));
}

const fold = (name: string): string => name.toLowerCase().replace(/[\s_$-]/g, "");

const singular = (word: string): string => word.replace(/ies$/, "y").replace(/s$/, "");
