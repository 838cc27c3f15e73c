import type { Call } from "../../../src/contract/call.ts";
import type { Access } from "../../../src/contract/footprint.ts";
import { keepStart } from "../../../src/contract/text.ts";
import { DEFAULT_TIMEOUT_S, type PreparedCall, type RunnableCall } from "../../../src/contract/tool.ts";
import { foldResults } from "../../common/fold.ts";
import { quotedIfNeeded } from "./arguments.ts";
import { declareLine, dependsOnDisk, planCommand } from "./classify.ts";
import { droppedUse } from "./dropped-use.ts";
import { jobsOf, watchStart } from "./job.ts";
import { type CommandLine, parseLine } from "./parse.ts";
import { runCommand, startJob } from "./run-command.ts";
import type { ShellSetup } from "./shell.ts";

/** Every run of an `each` is parsed and judged, so their total length has to be limited. */
const MAX_CHARACTERS = 1_000_000;

export interface ShellInput {
  readonly command: string;
  readonly access: Access;
  readonly each?: readonly string[];
  readonly background?: boolean;
  readonly until?: string;
  readonly timeout_s?: number;
}

/** Parses and classifies one call of the shell tool. `earlier` returns the calls ahead of it in its reply. */
export async function prepareCommand(
  input: ShellInput,
  setup: ShellSetup,
  earlier: () => readonly Call[],
): Promise<PreparedCall> {
  const { command, access, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = input;
  const each = valuesOf(input);
  if (input.background) return prepareJob({ ...input, each }, setup);
  if (input.until !== undefined) throw new Error("until works only together with background: true. Leave it out.");
  if (command.length * (each?.length ?? 1) > MAX_CHARACTERS)
    throw new Error(
      `the command is too long for ${each?.length} runs. Write it to a script, and run that for each value.`,
    );
  const single = parseLine(command);
  const lines = each?.map((value) => parseLine(command, value, single.script)) ?? [single];
  const isAnnounced = (path: string): boolean =>
    /^(~|\/tmp)\/./.test(path) &&
    earlier().some((call) => JSON.stringify(call.input)?.includes(path.replace(/^~|\/?[^/]*[*?[].*$/gs, "")));
  const plan = await planCommand(lines, access, setup, isAnnounced);
  const runnableFor = (line: CommandLine, value?: string): RunnableCall => {
    const declare = () => declareLine(line, plan, setup);
    return {
      kind: "runnable",
      summary: value === undefined ? command : `${keepStart(value, 120)}: ${command}`,
      detail: command,
      ...droppedUse(line, setup.workspace),
      ...declare(),
      redeclare: dependsOnDisk(line) ? declare : undefined,
      run: (context) => runCommand({ line, plan, timeoutS, value }, context),
    };
  };
  if (!each) return runnableFor(single);

  const labels = each.map((value) => ({ value }));
  return {
    kind: "fan-out",
    list: "group",
    summary: `${each.length} × ${command}`,
    detail(places) {
      const values = places.map((place) => quotedIfNeeded(each[place] ?? "") || "''");
      const runs = each.length === 1 ? "It runs once" : `Its ${each.length} runs overlap with each other`;
      return `${command}\n# ${runs}. $1 is ${places.length < each.length ? "here " : ""}each of: ${values.join(" ")}`;
    },
    children: lines.map((line, index) => ({
      name: "shell",
      input: { ...input, each: [each[index]] },
      prepare: () => runnableFor(line, each[index]),
    })),
    fold: (results) => ({ content: foldResults(labels, results), isError: results.some(({ isError }) => isError) }),
  };
}

/** Small models put a command's own arguments in `each`. The same command would then run once for each of them. */
function valuesOf({ command, each }: ShellInput): readonly string[] | undefined {
  if (!each || /\$\{?[#!]?[1@*]/.test(command)) return each;
  if (each.length === 1) return undefined;
  throw new Error(
    `the command does not use "$1", so each would only repeat it ${each.length} times. Leave each out, or write "$1" where the value belongs.`,
  );
}

/** A job outlives its call, so it is a `write` command whatever its access says, and never runs in the sandbox. */
function prepareJob(input: ShellInput, setup: ShellSetup): RunnableCall {
  const { command, access, until, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = input;
  if (input.each) throw new Error("background cannot be combined with each. Start each job with a call of its own.");
  const line = parseLine(command);
  const why = access === "write" ? undefined : "starts a background job, which runs outside the sandbox";
  const declare = () => declareLine(line, { runs: "unconfined", access: "write", why }, setup);
  return {
    kind: "runnable",
    summary: command,
    detail: `${command}\n# It keeps running in the background, until it is stopped or the conversation ends.`,
    ...declare(),
    redeclare: dependsOnDisk(line) ? declare : undefined,
    async run(context) {
      const job = await jobsOf(context).add(() => startJob(line, context));
      return watchStart(job, { until, timeoutS }, context);
    },
  };
}
