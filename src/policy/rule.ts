import { messageOf, UsageError } from "../contract/errors.ts";
import { keepStart } from "../contract/text.ts";
import { alternativesOf, globMatcher, matchesPieces, splitGlob } from "../workspace/glob.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";

/** `edit_file`, `write_file(docs/**)`, `shell(npm test*)`. Without a pattern it covers the whole tool. */
export interface Rule {
  readonly text: string;
  readonly tool: string;
  readonly pattern?: string;
}

/** The pattern of a rule for one of these is always a glob, so it can be checked at the start. */
const FILE_TOOLS = ["read_file", "search_files", "write_file", "edit_file"];

export function parseRule(text: string): Rule {
  const [, tool, pattern] = /^([\w.*-]+)(?:\((.*\S.*)\))?$/s.exec(text.trim()) ?? [];
  const fault = tool && pattern && FILE_TOOLS.includes(tool) && globFaultIn(pattern);
  if (fault) throw new UsageError(`The rule ${keepStart(text, 80)} cannot be used. ${fault}`);
  if (tool) return { text: text.trim(), tool, pattern: pattern?.trim().normalize("NFC") };
  throw new UsageError(`"${text}" is not a rule. Write a tool's name, or name(pattern) as in 'shell(npm test*)'.`);
}

export const namesTool = ({ tool }: Rule, names: readonly string[]): boolean =>
  names.some((name) => matchesText(tool, name));

/** Refuses a text such as `shell(rm *),shell(mv *)`, which would be read as one pattern and so deny nothing. */
export function checkIsOneRule({ text }: Rule): void {
  if (/^[^(]*\([^(]*\)[,;\s]+[\w.*-]+\(/.test(text))
    throw new UsageError(`"${text}" is several rules. Give each its own flag, or its own item in the config.`);
}

const withoutQuotes = (pattern: string): string => pattern.replace(/^(["'])([^"']+)\1$/, "$2");

/** The glob in a pattern, which may be quoted, or written as in a footprint: `file:data/**`. */
export const globIn = (pattern: string): string => withoutQuotes(pattern).replace(/^file:\s*(?=\S)/i, "");

/** Whether a deny rule's pattern names a key. `host:db-*` and `db-*` both name `host:DB-1`. */
export function namesKey(pattern: string, key: string): boolean {
  const texts = [key, key.slice(key.indexOf(":") + 1)].map((text) => text.toLowerCase());
  const spellings = [...spellingsOf(pattern), withoutQuotes(pattern).replace(/:\s+/, ":")];
  return spellings.some((spelling) => texts.some((text) => matchesText(spelling.toLowerCase(), text)));
}

/** Refuses a rule such as `roll(hots:db-*)`, which names a kind of key that its tool never has. */
export function checkKindOfKey({ text, pattern = "" }: Rule, declared: readonly string[]): void {
  const kindOf = (resource: string): string | undefined => /^([a-z][\w-]*):/i.exec(resource)?.[1]?.toLowerCase();
  const kind = kindOf(withoutQuotes(pattern));
  // A resource without a fixed kind, such as `*`, may be of any kind.
  const kinds = declared.map(kindOf);
  if (!kind || kind === "file" || kinds.length === 0 || kinds.some((it) => it === undefined || it === kind)) return;
  const starts = [...new Set(kinds)].map((it) => `"${it}:"`).join(" or ");
  throw new UsageError(
    `The rule ${text} names "${kind}:", which that tool does not have. Begin its pattern with ${starts}.`,
  );
}

/** The ways to read a deny rule's pattern. It may be quoted, and other agents write `rm *` as `rm:*`. */
export function spellingsOf(pattern: string): string[] {
  const bare = withoutQuotes(pattern);
  return [pattern, bare, bare.replace(/:\*$/, " *"), withoutConfinement(bare)];
}

export const deniesText = (pattern: string, text: string): boolean =>
  spellingsOf(pattern).some((spelling) => matchesText(spelling, text.normalize("NFC")));

/** An allow pattern that starts with this covers a command only while the sandbox holds it to the workspace. */
export const CONFINED = "workspace-write:";

export const withoutConfinement = (pattern: string): string =>
  pattern.startsWith(CONFINED) ? pattern.slice(CONFINED.length).trimStart() : pattern;

/**
 * Whether a pattern names a word of a command, and does not merely let a wildcard stand for it. `--force*` names
 * `--force-with-lease` and `/tmp/*` names `/tmp/a`, but no wildcard names a path that climbs out with `..`.
 */
export function spellsOut(pattern: string, word: string): boolean {
  const piecesOf = (text: string): string[] => text.normalize("NFC").match(/[^\s'"]+/g) ?? [];
  const named = piecesOf(pattern).filter((piece) => !piece.startsWith("*"));
  return piecesOf(word).every((piece) =>
    named.some((it) => matchesText(it, piece) && it.split("..").length >= piece.split("..").length),
  );
}

/** Matches commands, keys and tool names. `*` stands for any text, and `\*` for a star. `make *` also matches `make`. */
export function matchesText(pattern: string, text: string): boolean {
  const pieces = pattern.split(/(?<!\\)\*/).map((part) => part.replaceAll("\\*", "*"));
  return pattern === `${text} *` || matchesPieces(pieces, text);
}

/** Matches real paths to a glob that starts at the workspace, at `~` or at `/`. A folder covers what is below it. */
export function pathMatcher(root: string, typed: string, { loosely = false } = {}): (real: string) => boolean {
  // To be safe, a glob that cannot be used matches every path in a deny rule, and none in an allow rule.
  if (globFaultIn(typed)) return () => loosely;
  const pattern = typed.replace(/(?<=.)\/$/, "");
  const { base, rest } = splitGlob(typed);
  const folder = identify(root, base).real;
  const fold = (path: string): string => (loosely ? path.toLowerCase() : path).normalize("NFC");
  // As in .gitignore, a denied `*.pem` or `raw/` means any folder's, and a denied `data/*` all that is in its folders.
  const anywhere = loosely && !pattern.includes("/") ? [`**/${pattern}`, `**/${pattern}/**`] : [];
  const globs = [rest.replace(/\/$/, "/**"), ...(loosely ? [`${rest.replace(/\/$/, "")}/**`] : [])];
  const below = rest ? globMatcher(globs, { ignoreCase: loosely }) : () => true;
  const named = globMatcher(anywhere, { ignoreCase: loosely });
  return (real) =>
    (isWithin(fold(folder), fold(real)) && below(displayPath(fold(folder), fold(real)))) ||
    named(fold(displayPath(root, real)).replace(/^\//, ""));
}

/** Says why a pattern cannot be used as a glob, if it cannot. */
function globFaultIn(pattern: string): string | undefined {
  try {
    // This is the longest form in which `pathMatcher` uses it.
    alternativesOf(`**/${pattern}/**`);
  } catch (error) {
    return messageOf(error);
  }
  // A group such as `@(a|b)` would be read as plain text, and its rule would then deny nothing.
  if (!/[@+!?]\(|\([^()|]*\|/.test(pattern.replace(/\\./gs, "_"))) return undefined;
  return "Write alternatives as {a,b}, and put a backslash before a parenthesis that is part of a name.";
}

export const escapeGlob = (path: string): string => path.replace(/[\\*?[\]{}()!+@|]|(?<=^file):/gi, "\\$&");
