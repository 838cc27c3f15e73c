import type { CommandExpansionPart, HereDoc, Redirection, SyntaxNode, Word, WordPart } from "unbash";
import { shellQuoted } from "../../../src/contract/text.ts";
import { namesIn } from "../../../src/workspace/disk.ts";
import { matchesPieces } from "../../../src/workspace/glob.ts";

/** Stands for `*`, `?` or `[…]` in a word's pattern. No command can hold this character. */
export const WILDCARD = "\0";
export const isGlob = (pattern: string): boolean => pattern.includes(WILDCARD);
/** Marks where the shell splits a word. */
const SPLIT = "\0\0split";

/** What can be known of one argument before the command runs. */
export interface ShellArgument {
  /** Its value, unless the shell expands it in a way that only shows when it runs. */
  readonly text?: string;
  /** The pattern of a glob, which has no `text`. */
  readonly pattern?: string;
  /** The text that rules see: the word as typed, with known values filled in for `$1` and here-documents. */
  readonly typed: string;
}

/** The arguments that one word becomes. `value` is that of `$1`, if it is known. */
export function argumentsOf(word: Word, value: string | undefined): ShellArgument[] {
  const parts = word.parts ?? [];
  const pieces = parts.map((part) => expand(part, value, false));
  const isFilled = parts.some(function fills(part: WordPart): boolean {
    return part.type === "DoubleQuoted"
      ? part.parts.some(fills)
      : isFirstArgument(part) || part.type === "CommandExpansion";
  });
  if (word.text.startsWith("~") || pieces.includes(undefined)) {
    const typed = value === undefined ? word.text : word.text.replace(/\$(1|\{1\})/g, () => value);
    return [{ typed }];
  }
  const whole = word.parts ? pieces.join("") : word.value;
  const fields = whole.split(SPLIT);
  // Splitting an unquoted value can leave empty fields, which bash drops unless another part of the word is quoted.
  const isQuoted = parts.some(({ type }) => type === "DoubleQuoted" || type === "SingleQuoted");
  if (isQuoted && fields.length > 1) return [{ typed: fields.join(" ") }];
  return fields
    .filter((field) => field !== "" || isQuoted || !isFilled)
    .map((field) => {
      const typed = isFilled ? field.split(WILDCARD).map(quotedIfNeeded).join("*") || "''" : word.text;
      return isGlob(field) ? { pattern: field, typed } : { text: field, typed };
    });
}

export const quotedIfNeeded = (text: string): string =>
  /^[\p{L}\p{M}\p{N}_@%+=:,./-]*$/u.test(text) ? text : shellQuoted(text);

function expand(part: WordPart, value: string | undefined, isQuoted: boolean): string | undefined {
  if (part.type === "Literal" || part.type === "SingleQuoted") return part.value;
  if (part.type === "Glob") return /[/$`]/.test(part.text) ? undefined : WILDCARD;
  if (part.type === "CommandExpansion") return isQuoted ? hereDocumentText(part) : undefined;
  if (part.type === "DoubleQuoted") {
    const pieces = part.parts.map((inner) => expand(inner, value, true));
    return pieces.includes(undefined) ? undefined : pieces.join("");
  }
  if (value === undefined || !isFirstArgument(part)) return undefined;
  if (isQuoted) return value;
  return /[*?[\\]/.test(value) ? undefined : value.replace(/[ \t\n]+/g, SPLIT);
}

export const isFirstArgument = (node: SyntaxNode): boolean =>
  (node.type === "SimpleExpansion" || node.type === "ParameterExpansion") && /^\$([1@*]|\{[1@*]\})$/.test(node.text);

/** Nothing in the body of such a here-document is expanded. */
export function isQuotedHereDocument(node: SyntaxNode | Redirection | undefined): node is HereDoc {
  return (
    node?.type === "HereDoc" && node.operator === "<<" && !node.descriptor && !!node.delimiter?.quoted && !!node.closing
  );
}

/** The text of a `$(cat <<'EOF' … EOF)`, which is how models write an argument of several lines. */
export function hereDocumentText({ script, text }: CommandExpansionPart): string | undefined {
  const [statement, second] = script?.commands ?? [];
  if (!text.startsWith("$(") || script?.errors?.length || second || statement?.background) return undefined;
  const command = statement?.command;
  if (command?.type !== "Command" || command.name?.text !== "cat" || command.prefix.length > 0) return undefined;
  const [document, other] = command.suffix;
  return !other && isQuotedHereDocument(document) ? document.body.text.replace(/(?<!\n)\n+$/, "") : undefined;
}

const MAX_MATCHES = 2000;

/**
 * Lists every path that bash could expand a pattern to, and perhaps more, since `?` and `[…]` are treated as `*`.
 * Returns undefined if there are too many paths or a name is not UTF-8, because the policy could not judge them all.
 */
export function expandGlob(pattern: string, folder: string): string[] | undefined {
  let paths = [""];
  for (const [index, segment] of pattern.split("/").entries()) {
    const prefixes = paths.map((path) => (index === 0 ? "" : `${path}/`));
    paths = prefixes.flatMap((prefix) => {
      if (!isGlob(segment)) return prefix + segment;
      const names = ["..", ...(namesIn(pattern.startsWith("/") ? prefix : `${folder}/${prefix}`) ?? [])];
      return names.filter((name) => matches(segment, name)).map((name) => prefix + name);
    });
    if (paths.length > MAX_MATCHES) return undefined;
  }
  return paths.some((path) => !path.isWellFormed()) ? undefined : paths;
}

function matches(segment: string, name: string): boolean {
  const pieces = segment.normalize("NFD").split(WILDCARD);
  // A wildcard does not match a leading dot.
  return !(name.startsWith(".") && pieces[0] === "") && matchesPieces(pieces, name.normalize("NFD"));
}
