import * as z from "zod";

export const path = z
  .string()
  .min(1)
  .refine((text) => !text.includes("\0"), "a path cannot hold a NUL character")
  .describe("From the workspace, or absolute");

export const encoding = z.string().optional().describe("If not UTF-8: cp949, latin1, utf-16le…");

export function noSuchFile(name: string): Error {
  return new Error(`${name} does not exist. Check the path, or find the file with search_files.`);
}
