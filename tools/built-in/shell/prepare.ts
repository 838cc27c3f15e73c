import type { Call } from "../../../src/contract/call.ts";
import { EVERY_PATH, EVERYTHING } from "../../../src/contract/footprint.ts";
import { keepStart } from "../../../src/contract/text.ts";
import {
  type CallDeclaration,
  DEFAULT_TIMEOUT_S,
  type PreparedCall,
  type RunnableCall,
} from "../../../src/contract/tool.ts";
import { foldResults } from "../../common/fold.ts";
import { quotedIfNeeded } from "./arguments.ts";
import { type CommandPlan, planCommand } from "./classify.ts";
import { droppedUse } from "./effects.ts";
import { changesFolder, locateLine } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import { jobsOf, watchStart } from "./job.ts";
import { type CommandLine, parseLine, withoutTimeout } from "./parse.ts";
import { mentionsIn, ruleTarget } from "./rule-target.ts";
import { runCommand, startJob } from "./run-command.ts";
import type { ShellInput, ShellSetup } from "./shell.ts";

/** Every run of an `each` is parsed and judged, so their total length has to be limited. */
const MAX_CHARACTERS = 1_000_000;

/** Parses and classifies one call of the shell tool. `earlier` returns the calls ahead of it in its reply. */
export async function prepareCommand(
  input: ShellInput,
  setup: ShellSetup,
  earlier: () => readonly Call[],
): Promise<PreparedCall> {
  const { command, access, until, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = input;
  const each = valuesOf(input);
  const runnable = (line: CommandLine, plan: CommandPlan): RunnableCall => {
    const declare = () => declareLine(line, plan, setup);
    // With a `cd` or a glob, earlier calls can change which paths the line names.
    const dependsOnDisk = line.commands.some((it) => changesFolder(it) || it.args.some(({ pattern }) => pattern));
    return {
      kind: "runnable",
      summary: line.value === undefined ? command : `${keepStart(line.value, 120)}: ${command}`,
      detail: command,
      ...(!input.background && droppedUse(line)),
      ...declare(),
      redeclare: dependsOnDisk ? declare : undefined,
      run: (context) => runCommand(line, plan, timeoutS, context),
    };
  };

  if (input.background) {
    if (each) throw new Error("background cannot be combined with each. Start each job with a call of its own.");
    const line = parseLine(command, setup.workspace);
    // A job outlives its call, so it is a `write` command whatever its access says, and never runs in the sandbox.
    const why = access === "write" ? undefined : "starts a background job, which runs outside the sandbox";
    return {
      ...runnable(line, { runs: "unconfined", access: "write", why }),
      detail: `${command}\n# It keeps running in the background, until it is stopped or the conversation ends.`,
      async run(context) {
        const job = await jobsOf(context).add(() => startJob(line, context));
        return watchStart(job, { until, timeoutS }, context);
      },
    };
  }

  if (until !== undefined) throw new Error("until works only together with background: true. Leave it out.");
  if (command.length * (each?.length ?? 1) > MAX_CHARACTERS)
    throw new Error(
      `the command is too long for ${each?.length} runs. Write it to a script, and run that for each value.`,
    );
  const single = parseLine(command, setup.workspace);
  const lines = each?.map((value) => parseLine(command, setup.workspace, value, single.script)) ?? [single];
  const isAnnounced = (path: string): boolean =>
    /^(~|\/tmp)\/./.test(path) &&
    earlier().some((call) => JSON.stringify(call.input)?.includes(path.replace(/^~|\/?[^/]*[*?[].*$/gs, "")));
  const plan = await planCommand(lines, access, setup, isAnnounced);
  if (!each) return runnable(single, plan);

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
    children: lines.map((line) => ({
      name: "shell",
      input: { ...input, each: [line.value] },
      prepare: () => runnable(line, plan),
    })),
    fold: (results) => ({ content: foldResults(labels, results), isError: results.some(({ isError }) => isError) }),
  };
}

/** Builds the line's footprint and rule target, from its plan and the current state of the disk. */
function declareLine(parsed: CommandLine, plan: CommandPlan, setup: ShellSetup): CallDeclaration {
  const line = locateLine(parsed);
  const target = ruleTarget(line, setup.protectedPaths);
  const paths = plan.runs === "harmless" && harmlessReads(line);
  if (paths) {
    const pauses = line.commands.some((command) => withoutTimeout(command).words[0] === "sleep");
    return { footprint: { reads: [EVERY_PATH, ...paths], ...(pauses && { role: "pause" }) }, target };
  }
  // A harmless line can stop being harmless, for example when its glob now matches a file named like a flag.
  const access = plan.runs === "harmless" ? "write" : plan.access;
  const sandboxed = plan.runs === "sandboxed" || undefined;
  // The sandbox itself keeps secrets and denied paths from the command.
  const mentions = sandboxed ? undefined : mentionsIn(line, true);
  const facts = { target, mentions, concern: plan.why, lacksOverlay: plan.lacksOverlay };
  // With neither reads nor writes, the command runs alone.
  if (access === "write" || access === "workspace-write") return { ...facts, footprint: { access, sandboxed } };
  const role = access === "read" ? "check" : access;
  const confinement = sandboxed ? { sandboxed } : { writes: [] };
  return { ...facts, footprint: { access, role, reads: [EVERYTHING], ...confinement } };
}

/** Small models put a command's own arguments in `each`. The same command would then run once for each of them. */
function valuesOf({ command, each }: ShellInput): readonly string[] | undefined {
  if (!each || /\$\{?[#!]?[1@*]/.test(command)) return each;
  if (each.length === 1) return undefined;
  throw new Error(
    `the command does not use "$1", so each would only repeat it ${each.length} times. Leave each out, or write "$1" where the value belongs.`,
  );
}
