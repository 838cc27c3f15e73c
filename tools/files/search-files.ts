import { basename, dirname, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import * as z from "zod";
import { success } from "../../src/contract/call.ts";
import { file, type Resource } from "../../src/contract/footprint.ts";
import { RESULT_LIMIT } from "../../src/contract/tool.ts";
import { statFile, statPath } from "../../src/workspace/files.ts";
import { withLiteralParentheses } from "../../src/workspace/glob.ts";
import { displayPath } from "../../src/workspace/identity.ts";
import { defineTool } from "../define-tool.ts";
import { encoding, noSuchFile } from "./inputs.ts";
import { ripgrep } from "./ripgrep.ts";

const MORE = "[There is more. Narrow the pattern, glob or path.]";

export const searchFiles = defineTool({
  name: "search_files",
  description:
    "Searches file contents by regular expression and returns path:line:text, or lists file names when there is no pattern. Use it to find code or text and to see what a folder holds, rather than grep, find or ls. Do not use it to read a known file, which read_file does. Results are sorted, and leave out secrets, symlinks and whatever .gitignore names.",
  input: {
    pattern: z.string().optional().describe("In ripgrep's syntax; start with (?i) to ignore case"),
    glob: z.string().optional().describe("Only files that match, such as *.ts or src/**/*.md"),
    path: z.string().optional().describe("The folder or file to search; default: the workspace"),
    encoding,
  },
  touches: "reads file:{path}",
  observesOnly: true,
  declare: ({ pattern, glob, path }) => ({
    summary: [pattern, glob, path].filter(Boolean).join(" ") || ".",
    footprint: { reads: [file(path || "."), ...ignoreFilesAbove(path || ".")] },
  }),
  async run({ pattern, glob, path, encoding }, { root, resolve, maySearch, signal }) {
    const name = path || ".";
    const real = resolve(name);
    const isFolder = statPath(real, name)?.isDirectory();
    if (!isFolder && !statFile(real, name)) throw noSuchFile(name);
    const [folder, target] = isFolder ? [real, "."] : [dirname(real), basename(real)];
    const matchesGlob = globMatcher(glob);

    let text = "";
    for await (const found of ripgrep({ folder, target, pattern, glob, encoding }, signal)) {
      const whole = join(folder, found.path);
      const shown = displayPath(root, whole);
      // A file that was named outright has been through the gate.
      if (isFolder && !(maySearch(whole) && matchesGlob([found.path, shown, whole]))) continue;
      const garbled = found.line?.includes("\ufffd") ? " [not UTF-8: pass encoding]" : "";
      text += found.line === undefined ? `${shown}\n` : `${shown}:${found.line}${garbled}\n`;
      if (text.length > RESULT_LIMIT) break;
    }
    if (text === "") {
      const mayBeEncoded = !encoding && /\P{ASCII}/u.test(pattern ?? "");
      return `No ${pattern ? "matches" : "files"}.${mayBeEncoded ? " Files that are not UTF-8 match only with encoding." : ""}`;
    }
    const shorten = (limit: number): string =>
      text.slice(0, text.lastIndexOf("\n", limit - MORE.length - 1) + 1) + MORE;
    return { ...success(text), shorten };
  },
});

/** An earlier edit of one of these changes what is found. */
function ignoreFilesAbove(path: string): Resource[] {
  const folder = dirname(path);
  if (folder === path) return [];
  return [{ kind: "path", path: join(folder, ".gitignore"), own: true }, ...ignoreFilesAbove(folder)];
}

type Spellings = readonly [inFolder: string, inWorkspace: string, whole: string];

// Not left to ripgrep, where a glob overrides .gitignore.
function globMatcher(glob: string | undefined): (path: Spellings) => boolean {
  if (!glob) return () => true;
  const [, negation, pattern = ""] = /^(!?)(?:\.\/)?(.*)$/s.exec(glob.normalize("NFC")) ?? [];
  const anchored = pattern.includes("/") ? pattern.replace(/\/$/, "/**") : `**/${pattern}`;
  const literal = withLiteralParentheses(anchored);
  const matches = picomatch(negation ? [literal, `${literal}/**`] : literal, { dot: true });
  return ([inFolder, inWorkspace, whole]) =>
    (isAbsolute(pattern) ? [whole] : [inFolder, inWorkspace]).some((path) => matches(path.normalize("NFC"))) ===
    !negation;
}
