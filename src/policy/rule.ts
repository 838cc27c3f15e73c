import { homedir } from "node:os";
import picomatch from "picomatch";
import { UsageError } from "../contract/errors.ts";
import { withLiteralParentheses } from "../workspace/glob.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";

/** `edit_file`, `write_file(docs/**)`, `shell(npm test*)`. Without a pattern it covers the whole tool. */
export interface Rule {
  readonly text: string;
  readonly tool: string;
  readonly pattern?: string;
}

export function parseRule(text: string): Rule {
  const [, tool, pattern] = /^([\w.*-]+)(?:\((.*\S.*)\))?$/s.exec(text.trim()) ?? [];
  if (tool) return { text: text.trim(), tool, pattern: pattern?.trim().normalize("NFC") };
  throw new UsageError(`"${text}" is not a rule. Write a tool's name, or name(pattern) as in 'shell(npm test*)'.`);
}

/** Read as one pattern, `shell(rm *),shell(mv *)` would deny nothing. */
export function checkIsOneRule(text: string): void {
  if (/^[^(]*\([^(]*\)[,;\s]+[\w.*-]+\(/.test(text))
    throw new UsageError(`"${text}" is several rules. Give each its own flag, or its own item in the config.`);
}

export const withoutQuotes = (pattern: string): string => pattern.replace(/^(["'])([^"']+)\1$/, "$2");

/** What a denying pattern may have been meant as. Other agents write `rm *` as `rm:*`. */
export function spellingsOf(pattern: string): string[] {
  const bare = withoutQuotes(pattern);
  return [pattern, bare, bare.replace(/:\*$/, " *")];
}

/** For commands, keys and tool names: `*` stands for any text, and `\*` for a star. `make *` also matches `make`. */
export function matchesText(pattern: string, text: string): boolean {
  if (pattern === `${text} *`) return true;
  const [first = "", ...rest] = pattern.split(/(?<!\\)\*/).map((part) => part.replaceAll("\\*", "*"));
  const last = rest.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const part of rest) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}

/** For real paths: a glob from the workspace, the home folder or the root. A folder covers what is below it. */
export function pathMatcher(root: string, typed: string, { loosely = false } = {}): (real: string) => boolean {
  const pattern = withLiteralParentheses(typed).replace(/(?<=.)\/$/, "");
  const { base, glob } = picomatch.scan(withLiteralParentheses(typed.replace(/^~(?=\/|$)/, homedir())), {
    unescape: true,
  });
  const folder = identify(root, base).real;
  const fold = (path: string): string => (loosely ? path.toLowerCase() : path).normalize("NFC");
  // As in .gitignore, a denied `*.pem` or `raw/` means any folder's, and a denied `data/*` all that is in its folders.
  const anywhere = loosely && !pattern.includes("/") ? [`**/${pattern}`, `**/${pattern}/**`] : [];
  const options = { dot: true, nocase: loosely, nonegate: true };
  const globs = [glob.replace(/\/$/, "/**"), ...(loosely ? [`${glob.replace(/\/$/, "")}/**`] : [])];
  const below = glob ? picomatch(globs, options) : () => true;
  const named = picomatch(anywhere, options);
  return (real) =>
    (isWithin(fold(folder), fold(real)) && below(displayPath(fold(folder), fold(real)))) ||
    named(fold(displayPath(root, real)).replace(/^\//, ""));
}

export const escapeGlob = (path: string): string => path.replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
