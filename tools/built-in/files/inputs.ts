import * as z from "zod";
import { MAX_PATH_BYTES } from "../../../src/workspace/identity.ts";

const MAX_PATH_SEGMENTS = 256;

/** A path that may also be empty. */
export const anyPath = z
  .string()
  .refine((text) => !text.includes("\0"), "a path cannot hold a NUL character")
  .refine(
    (text) => Buffer.byteLength(text) <= MAX_PATH_BYTES && text.split("/").length <= MAX_PATH_SEGMENTS,
    "a path may have at most 4,096 bytes and 256 segments",
  );

export const path = anyPath.min(1).describe("From the workspace, or absolute");

export const encoding = z.string().optional().describe("If not UTF-8: cp949, latin1, utf-16le…");
