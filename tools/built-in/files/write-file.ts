import * as z from "zod";
import { BOM, codecFor, decodeWhole, withoutBom } from "../../../src/workspace/text.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { checkLineNumbers } from "./line-numbers.ts";
import { encoding, path } from "./paths.ts";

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
