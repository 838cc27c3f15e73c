import { basename, dirname, isAbsolute, join } from "node:path";
import * as z from "zod";
import { failure, success } from "../../../src/contract/call.ts";
import { file, type Resource } from "../../../src/contract/footprint.ts";
import { VALUE_LIMIT } from "../../../src/contract/program.ts";
import { keepStart, namesWithin } from "../../../src/contract/text.ts";
import { RESULT_LIMIT } from "../../../src/contract/tool.ts";
import { statFile, statPath } from "../../../src/workspace/files.ts";
import { globMatcher } from "../../../src/workspace/glob.ts";
import { displayPath, identify, upwardFrom } from "../../../src/workspace/identity.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { anyPath, encoding, noSuchFile } from "./paths.ts";
import { ripgrep, type SearchHit } from "./ripgrep.ts";

const MORE = "[There is more. Narrow the pattern, glob or path.]";
const MAX_GAPS_NAMED = 10;
const MAX_CONTEXT_LINES = 100;
const MAX_PATTERN_LENGTH = 10_000;

export const searchFiles = builtInTool({
  name: "search_files",
  description:
    "Searches file contents by regular expression and returns path:line:text, or lists file names when there is no pattern. Use it to find code or text and to see what a folder holds, rather than grep, find or ls. Do not use it to read a known file, which read_file does. Results are sorted, and leave out secrets, symlinks and whatever .gitignore or .ignore names.",
  input: {
    pattern: z
      .string()
      .max(MAX_PATTERN_LENGTH)
      .optional()
      .describe("In ripgrep's syntax; start with (?i) to ignore case"),
    glob: z.string().optional().describe("Only files that match, such as *.ts or src/**/*.md"),
    path: anyPath.optional().describe("The folder or file to search; default: the workspace"),
    context: z.int().min(0).max(MAX_CONTEXT_LINES).optional().describe("Lines to show before and after each match"),
    encoding,
  },
  touches: "reads file:{path}",
  observesOnly: true,
  readsFiles: true,
  declare: ({ pattern, glob, path }) => ({
    summary: [pattern, glob, path].filter(Boolean).join(" ") || ".",
    footprint: { reads: [file(path || "."), ...ignoreFilesAbove(path || ".")] },
  }),
  async run({ pattern, glob, path, encoding, context }, { root, resolve, maySearch, signal, wantsValue }) {
    const name = path || ".";
    const real = resolve(name);
    const isFolder = statPath(real, name)?.isDirectory();
    if (!isFolder && !statFile(real, name)) throw noSuchFile(name, real);
    const [folder, target] = isFolder ? [real, "."] : [dirname(real), basename(real)];
    const matchesGlob = filterFor(glob, folder, root);
    // The policy has already judged a file that the call names directly.
    const isShown = rememberingLast((whole) => !isFolder || (matchesGlob(whole) && maySearch(whole)));

    const separatorBefore = groupSeparator();
    let text = "";
    let crash: string | undefined;
    const unreadable: string[] = [];
    // A program gets whole lines. One that is cut even so makes the value too long, which is an error.
    const maxLineLength = wantsValue ? VALUE_LIMIT : undefined;
    for await (const found of ripgrep({ folder, target, pattern, glob, encoding, context, maxLineLength }, signal)) {
      if (found.kind === "died") {
        crash = found.why;
        continue;
      }
      const whole = join(folder, found.path);
      const shown = displayPath(root, whole);
      if (found.kind !== "unreadable")
        text += isShown(whole) ? (context ? separatorBefore(found) : "") + lineFor(found, shown) : "";
      else if (whole === real) throw new Error(`Nothing was searched, because ${name} cannot be read: ${found.why}.`);
      // A folder may hold files that match the glob, whatever its own name.
      else if (identify(root, whole).isFolder ? maySearch(whole) : isShown(whole))
        unreadable.push(`${shown} (${found.why})`);
      if (text.length > (wantsValue ? VALUE_LIMIT : RESULT_LIMIT)) break;
    }

    const gaps = gapsText(unreadable, crash);
    const result = crash ? failure : success;
    if (wantsValue) return { ...result(text + gaps), value: gaps ? { missing: gaps.trim() } : { text } };
    if (text === "") {
      const mayBeEncoded = !encoding && /\P{ASCII}/u.test(pattern ?? "");
      const nothing = `No ${pattern ? "matches" : "files"}${gaps ? " in the part that was searched" : ""}.`;
      const hint = mayBeEncoded ? " Files that are not UTF-8 match only with encoding." : "";
      return result(`${nothing}${hint}\n${gaps}`.trimEnd());
    }
    const shorten = (limit: number): string =>
      text.slice(0, text.lastIndexOf("\n", limit - MORE.length - gaps.length - 1) + 1) + gaps + MORE;
    return { ...result(text + gaps), shorten };
  },
});

function lineFor(found: SearchHit, shown: string): string {
  if (found.kind === "file") return `${shown}\n`;
  if (found.kind === "binary") return `${shown}: is binary, and matches\n`;
  const garbled = found.text.includes("\ufffd") ? " [not UTF-8: pass encoding]" : "";
  const mark = found.kind === "line" ? ":" : "-";
  return `${shown}${mark}${found.number}${mark}${found.text}${garbled}\n`;
}

/** Returns a function that gives `--` ahead of each line that does not follow the one before, as grep does. */
function groupSeparator(): (hit: SearchHit) => string {
  let expected: string | undefined;
  return (hit) => {
    if (!("number" in hit)) return "";
    const startsGroup = expected !== undefined && expected !== `${hit.number} ${hit.path}`;
    expected = `${hit.number + 1} ${hit.path}`;
    return startsGroup ? "--\n" : "";
  };
}

/** Says what was not searched. It is empty if the search was complete. */
function gapsText(unreadable: readonly string[], crash: string | undefined): string {
  const named = unreadable.map((gap) => keepStart(gap, 300));
  return [
    named.length > 0 ? `[Not searched, because they could not be read: ${namesWithin(named, MAX_GAPS_NAMED)}.]\n` : "",
    crash ? `[The search is incomplete: ripgrep died (${crash}), and the remaining files were not searched.]\n` : "",
  ].join("");
}

/** All the matches in a file come one after another, so the file is judged only once. */
function rememberingLast(judge: (path: string) => boolean): (path: string) => boolean {
  let last: { path: string; isShown: boolean } | undefined;
  return (path) => {
    if (last?.path !== path) last = { path, isShown: judge(path) };
    return last.isShown;
  };
}

/** Lists the .gitignore files above a path. The search has to wait for earlier edits to them. */
function ignoreFilesAbove(path: string): Resource[] {
  const [, ...folders] = upwardFrom(path);
  return folders.map((folder) => ({ kind: "path", path: join(folder, ".gitignore"), own: true }));
}

/** Tests real paths against the model's glob. This is not left to ripgrep, where a glob overrides .gitignore. */
function filterFor(glob: string | undefined, folder: string, root: string): (real: string) => boolean {
  if (!glob) return () => true;
  // A model types a plain space for any kind of space, and composed Hangul for decomposed.
  const asTyped = (text: string): string => text.normalize("NFC").replace(/\p{Zs}/gu, " ");
  const [, negation, pattern = ""] = /^(!?)(?:\.\/)?(.*)$/s.exec(asTyped(glob)) ?? [];
  const anchored = pattern.includes("/") ? pattern.replace(/\/$/, "/**") : `**/${pattern}`;
  const matches = globMatcher(negation ? [anchored, `${anchored}/**`] : [anchored]);
  return (real) => {
    const spellings = isAbsolute(pattern) ? [real] : new Set([displayPath(folder, real), displayPath(root, real)]);
    return [...spellings].some((path) => matches(asTyped(path))) === !negation;
  };
}
