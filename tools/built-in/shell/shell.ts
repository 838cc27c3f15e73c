import * as z from "zod";
import { ACCESSES } from "../../../src/contract/footprint.ts";
import { fieldsOf } from "../../../src/contract/json.ts";
import { DEFAULT_TIMEOUT_S, type Tool } from "../../../src/contract/tool.ts";
import { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import { builtInInput } from "../../common/built-in-tool.ts";
import { warmUp } from "../../process/run-program.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import type { SandboxOptions, SandboxUnavailable } from "../../process/sandbox/types.ts";
import { timeoutInput, untilInput } from "./job.ts";

/** Linux limits a single argument to 128 KB. */
const MAX_COMMAND_BYTES = 120_000;
const MAX_VALUES = 5000;

const argument = z
  .string()
  .refine((text) => !text.includes("\0"), "cannot hold a NUL character")
  .refine((text) => Buffer.byteLength(text) <= MAX_COMMAND_BYTES, "too long; write it to a file and use that");

const INPUT = {
  command: argument.refine((text) => text.trim() !== "", "must not be empty").describe("The command line"),
  access: z
    .enum(ACCESSES)
    .describe(
      "The least that will do. read: changes no file and needs no network or daemon: searches, git diff, most tests, linters and type checks. workspace-write: only changes workspace files, offline: formatters, sed -i, mv, rm, code generators. Its changes are kept only if it exits 0, so add || true to a fixer that may exit 1. remote-read: only asks the network, a daemon or a job's server for something: curl localhost. write: anything else: git add, git commit, git mv, installs, builds whose output must stay",
    ),
  each: z
    .array(argument)
    .refine((values) => values.length > 0, "the list is empty, so give values or leave it out")
    .refine((values) => values.length <= MAX_VALUES, `has more than ${MAX_VALUES} values`)
    .optional()
    .describe(
      'Runs the command once for each value, which it gets as "$1". The runs overlap, so they must be independent',
    ),
  timeout_s: timeoutInput.describe(`Seconds until it is killed; default ${DEFAULT_TIMEOUT_S}`),
};

const JOB_INPUT = {
  background: z
    .boolean()
    .optional()
    .describe("Keeps it running as a job until the conversation ends. For servers, watchers and long builds; not &"),
  until: untilInput.describe(
    'With background: return once it prints this plain text, such as "listening". timeout_s then limits only this wait',
  ),
};

export type ShellInput = z.output<z.ZodObject<typeof INPUT & typeof JOB_INPUT>>;

export interface ShellOptions {
  /** Whether the model may ask for runs that overlap. */
  readonly each: boolean;
  /** False if the model lacks the job tool, and so could neither read nor stop a job. */
  readonly background?: boolean;
}

export function shellTool(setup: ShellSetup, { each, background = true }: ShellOptions): Tool {
  const { each: _, ...single } = INPUT;
  const base = each ? INPUT : single;
  const { inputSchema, parse } = builtInInput("shell", background ? { ...base, ...JOB_INPUT } : base);
  return {
    name: "shell",
    description:
      "Runs a bash command in a fresh shell at the workspace root, with no stdin, and returns its output. Use it for builds, tests, git and other programs, but do not use it to read, search or edit one file, which other tools do. With access read it runs in a sandbox, without asking the user and beside other checks, and whatever it writes is dropped. Other commands may ask first, and those that write run alone. A failed stage fails its pipeline.",
    inputSchema,
    strict: true,
    origin: "built-in",
    touches: "depends on the command",
    footprintVaries: true,
    readsFiles: true,
    async prepare(raw, earlier = []) {
      const count = earlier.length;
      const input = parse({ ...fieldsOf(raw), access: fieldsOf(raw).access ?? "write" });
      // If the warm-up fails, the same error comes up when the command runs, and is reported then.
      warmUp().catch(() => {});
      return (await import("./prepare.ts")).prepareCommand(input, setup, () => earlier.slice(0, count));
    },
  };
}

/** The workspace and the sandbox in which the shell tool runs commands. */
export interface ShellSetup {
  readonly workspace: string;
  readonly mode: SandboxOptions["mode"];
  readonly protectedPaths: ProtectedPaths;
  /** Opens the sandbox on first use. If there is none, the user is warned once, unless `quietly` is set. */
  sandbox(options?: { quietly: boolean }): Promise<Sandbox | undefined>;
}

/** Opens the sandbox when a command first needs it. If there is none, it warns once and says how to get one. */
export function shellSetup(
  options: SandboxOptions,
  warn: (text: string) => void,
): ShellSetup & { close(): Promise<void> } {
  let opened: Promise<Sandbox | SandboxUnavailable> | undefined;
  let hasWarned = false;
  return {
    workspace: options.workspace,
    mode: options.mode,
    protectedPaths: new ProtectedPaths(options.workspace),
    async sandbox({ quietly } = { quietly: false }) {
      if (options.mode !== "auto") return undefined;
      opened ??= import("../../process/sandbox/sandbox.ts").then(({ openSandbox }) => openSandbox(options));
      const found = await opened;
      if (!("reason" in found)) return found;
      if (!quietly && !hasWarned)
        warn(
          `There is no sandbox, because ${found.reason}. Commands that only read will ask and run alone. ${found.remedy ?? ""}`.trimEnd(),
        );
      hasWarned ||= !quietly;
      return undefined;
    },
    async close() {
      const found = await opened;
      if (found && !("reason" in found)) found.close();
    },
  };
}
