import { closeSync, openSync } from "node:fs";
import * as z from "zod";
import { file } from "../../../src/contract/footprint.ts";
import type { Tool } from "../../../src/contract/tool.ts";
import { statFile } from "../../../src/workspace/files.ts";
import { codecFor } from "../../../src/workspace/text.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { looksLikeImage, readImage } from "../../common/image.ts";
import { encoding, noSuchFile, path } from "./paths.ts";
import { looksLikePdf, readPdf } from "./read-pdf.ts";
import { type Page, readPage, readPiece } from "./read-text.ts";

/** A model gets `lineNumbers`. A script that calls the tool gets the text as it is. */
export function readFileTool({ lineNumbers = false }): Tool {
  return builtInTool({
    name: "read_file",
    description:
      "Returns a text file, each line after its number and a tab, or shows a PDF or a PNG, JPEG, GIF or WebP image. Use it to look at files whose paths you know. Do not use it to find files or text, which search_files does. A long file comes in parts: offset and limit choose the lines, or a PDF's pages.",
    input: {
      path,
      offset: z.int().min(0).optional().describe("First line, counted from 1"),
      limit: z.int().min(1).optional().describe("Most lines to return"),
      column: z.int().min(1).optional().describe("First character of a long line"),
      encoding,
    },
    touches: "reads file:{path}",
    observesOnly: true,
    readsFiles: true,
    readsSavedOutput: true,
    declare: ({ path, offset }) => ({
      summary: offset ? `${path}:${offset}` : path,
      footprint: { reads: [file(path)] },
    }),
    async run({ path, offset, limit = Infinity, column = 1, encoding }, { resolve, beginRead, signal, wantsValue }) {
      const real = resolve(path);
      const noteRead = beginRead(path);
      const stats = statFile(real, path);
      if (!stats) {
        noteRead();
        throw noSuchFile(path, real);
      }
      const codec = await codecFor(path, encoding);
      const range = { first: offset || 1, limit };
      // Reading a small file takes less time than handing the job to another thread.
      const descriptor = openSync(real, "r");
      try {
        const start = readPiece(descriptor);
        let page: Page;
        if (looksLikeImage(start)) page = { output: await readImage(real, path, stats.size) };
        else if (looksLikePdf(start, path))
          page = { output: await readPdf({ real, name: path, ...range }, stats.size, signal) };
        else page = await readPage(descriptor, start, codec, { ...range, column, lineNumbers, wantsValue }, signal);
        noteRead(page.lines);
        return page.output;
      } finally {
        closeSync(descriptor);
      }
    },
  });
}
