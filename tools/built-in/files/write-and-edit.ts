import * as z from "zod";
import { file } from "../../../src/contract/footprint.ts";
import { BOM, codecFor, decodeWhole, withoutBom } from "../../../src/workspace/text.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { checkLineNumbers } from "./line-numbers.ts";
import { encoding, noSuchFile, path } from "./paths.ts";
import { replaceText } from "./replace.ts";

export const writeFile = builtInTool({
  name: "write_file",
  description:
    "Creates a text file, with any missing folders, or replaces all of an existing one. Use it for new files and complete rewrites. Do not use it to change part of a file, which edit_file does without resending the rest. content is written exactly as given.",
  input: { path, content: z.string().describe("The whole text of the file"), encoding },
  touches: "writes file:{path}",
  declare: ({ path }) => ({
    summary: path,
    footprint: { writes: [{ kind: "path", path, makesFolders: true }] },
    supportsDryRun: true,
  }),
  async run({ path, content, encoding }, { updateFile, signal }) {
    if (path.endsWith("/")) throw new Error(`${path} names a folder. Give the path of a file.`);
    const codec = await codecFor(path, encoding);
    let report = "";
    const change = (before: Buffer | undefined): Buffer => {
      let old = "";
      try {
        if (before) old = decodeWhole(codec, before);
      } catch (error) {
        // A call that names an encoding converts the file on purpose. Otherwise, converting it would break its readers.
        if (encoding === undefined) throw error;
      }
      report = `${before ? "Replaced" : "Created"} ${path}.${checkLineNumbers("content", content, path, old)}`;
      // The model never sees a BOM, and Excel needs it.
      return codec.encode(old.startsWith(BOM) ? BOM + withoutBom(content) : content);
    };
    await updateFile(path, change, { encoding, signal, overwrites: true });
    return report;
  },
});

export const editFile = builtInTool({
  name: "edit_file",
  description:
    "Replaces exact text in a file and leaves every other byte as it is. Use it for any change to an existing file; it needs no earlier read, and each edit sees the ones before it. Do not use it to create a file, which write_file does. old_text has to match one place only, unless replace_all is set. Do not retype what is there: to add text, set insert; to replace or delete several lines, give their start in old_text and their end in through.",
  input: {
    path,
    old_text: z.string().min(1).describe("The text to replace, with its exact indentation and no line numbers"),
    new_text: z.string().describe("The text to put in its place"),
    through: z.string().min(1).optional().describe("Extends old_text through the first match of this text after it"),
    insert: z
      .enum(["before", "after"])
      .optional()
      .describe("Keeps old_text, and adds new_text beside it with no line break"),
    replace_all: z.boolean().optional().describe("Replace every match"),
    encoding,
  },
  touches: "writes file:{path}",
  declare: ({ path }) => ({
    summary: path,
    // Whether old_text matches reveals the file's contents, so an edit counts as a read too.
    footprint: { reads: [file(path)], writes: [file(path)] },
    supportsDryRun: true,
  }),
  async run(
    { path, old_text, new_text, through, insert, replace_all = false, encoding },
    { resolve, updateFile, signal },
  ) {
    const codec = await codecFor(path, encoding);
    let report = "";
    const change = (before: Buffer | undefined): Buffer => {
      if (!before) throw noSuchFile(path, resolve(path));
      const text = decodeWhole(codec, before);
      if (!codec.encode(text).equals(before)) {
        throw new Error(
          `Saving ${path} as ${encoding} would change other bytes too. Name its exact encoding, such as utf-16be.`,
        );
      }
      const edited = replaceText(text, old_text, new_text, { all: replace_all, through, insert, name: path });
      if (edited.text === text) {
        throw new Error(
          `This edit would change nothing in ${path}. Line ends are always kept; to convert them, use shell.`,
        );
      }
      report = `Edited ${path} at ${edited.places}.${checkLineNumbers("new_text", new_text, path, text)}`;
      return codec.encode(edited.text);
    };
    await updateFile(path, change, { encoding, signal });
    return report;
  },
});
