import * as z from "zod";
import { DEFAULT_TIMEOUT_S } from "../../src/contract/tool.ts";
import { defineTool } from "../define-tool.ts";
import { runProgram, warmUp } from "../process/run-program.ts";

/** Linux takes 128 KB in one argument. */
const LONGEST_COMMAND = 120_000;

const analysis = () => import("./analyse.ts");

export const shell = defineTool({
  name: "shell",
  description:
    "Runs a bash command in a fresh shell at the workspace root, with no stdin, and returns its output. Use it for builds, tests, git and other programs, but do not use it to read, search or edit files, which have their own tools. A command runs alone unless you state writes, which lets it overlap with calls that touch other things. writes: [] means that it changes nothing anywhere, remote systems included, as with most tests and linters; leave writes out when unsure.",
  input: {
    command: z
      .string()
      .refine((text) => text.trim() !== "" && !text.includes("\0"), "must not be empty or hold a NUL character")
      .refine((text) => Buffer.byteLength(text) <= LONGEST_COMMAND, "too long; write it to a file and run that")
      .describe("The command line"),
    timeout_s: z
      .number()
      .positive()
      .max(86_400)
      .optional()
      .describe(`Seconds until it is killed; default ${DEFAULT_TIMEOUT_S}`),
    reads: z.array(z.string()).optional().describe("With writes: all that it reads; default: everything"),
    writes: z.array(z.string()).optional().describe("All that it changes: files, folders, or keys such as host:web-3"),
  },
  touches: "as parsed or stated",
  async declare(input) {
    // Whatever goes wrong with it goes wrong again when the command runs, and is reported then.
    warmUp().catch(() => {});
    return { summary: input.command, detail: input.command, ...(await analysis()).declare(input) };
  },
  async run({ command, timeout_s = DEFAULT_TIMEOUT_S }, context) {
    const manner = (await analysis()).mannerOf(command, context.root);
    return runProgram({ file: "bash", args: ["--norc", "-c", "--", command], timeoutS: timeout_s, ...manner }, context);
  },
});
