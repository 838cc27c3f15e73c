import {
  type Access,
  combinedAccess,
  EVERY_PATH,
  EVERYTHING,
  type Footprint,
} from "../../../src/contract/footprint.ts";
import type { CallDeclaration } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, looksSecret } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { isMasked, requiredAccess, whySandboxWouldFail } from "./escalation.ts";
import { changesFolder, foldersIn } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import { type CommandLine, withoutTimeout } from "./parse.ts";
import { type LocatedLine, mentionsInLine, ruleTarget } from "./rule-target.ts";
import type { ShellSetup } from "./shell.ts";

/** The access that a command gets, and what holds it to that access. */
export type CommandPlan = (
  | { readonly runs: "harmless"; readonly access: "read" }
  | { readonly runs: "sandboxed"; readonly access: "read" | "workspace-write"; readonly sandbox: Sandbox }
  /** A `read` command runs unconfined only under `--sandbox trust`. */
  | { readonly runs: "unconfined"; readonly access: Exclude<Access, "workspace-write"> }
) & {
  /** Why the command needs more access than the model asked for. It completes the sentence "it …". */
  readonly why?: string;
  /** The command would be `workspace-write`, if this machine had a sandbox with an overlay. */
  readonly lacksOverlay?: boolean;
};

export function locateLine(line: CommandLine, workspace: string): LocatedLine {
  return { line, workspace, foldersOf: foldersIn(line, workspace) };
}

/** The runs of an `each` are one call to the rest of the batch, so all get the access that covers every one. */
export async function planCommand(
  lines: readonly CommandLine[],
  stated: Access,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandPlan> {
  const located = lines.map((line) => locateLine(line, setup.workspace));
  const reads = located.map(harmlessReads);
  if (reads.every((paths) => paths !== undefined)) {
    const paths = reads.flat().map(({ path }) => path);
    const sandbox = stated === "read" ? await sandboxThatShows(paths, setup) : undefined;
    return sandbox ? { runs: "sandboxed", access: "read", sandbox } : { runs: "harmless", access: "read" };
  }

  let access = stated;
  let why: string | undefined;
  const isConfined = stated !== "remote-read" && setup.mode === "auto";
  for (const line of located) {
    if (access === "write") break;
    for (const required of requiredAccess(line, isConfined)) {
      const raised = combinedAccess(access, required.access);
      if (raised !== access) [access, why] = [raised, required.why];
    }
  }
  if (access === "write" || stated === "remote-read") return { runs: "unconfined", access: unconfined(access), why };

  const sandbox = await setup.sandbox({ quietly: access === "workspace-write" });
  if (access === "workspace-write" && !sandbox?.backEnd.hasOverlays)
    return { runs: "unconfined", access: "write", why, lacksOverlay: true };
  if (setup.mode === "trust") return { runs: "unconfined", access: unconfined(access), why };
  if (!sandbox) return { runs: "unconfined", access: "write" };
  if (access === "remote-read") return { runs: "unconfined", access, why };
  for (const line of located) {
    const obstacle = await whySandboxWouldFail(line, { sandbox, protectedPaths: setup.protectedPaths, isAnnounced });
    if (obstacle) return { runs: "unconfined", access: "write", why: obstacle };
  }
  return { runs: "sandboxed", access, sandbox, why };
}

/** Outside the sandbox, nothing would keep a command within the workspace. */
const unconfined = (access: Access): Exclude<Access, "workspace-write"> =>
  access === "workspace-write" ? "write" : access;

/**
 * A harmless command asks before it reads outside the workspace, or an example such as .env.example.
 * If the sandbox shows all that the command names anyway, it can run there unasked.
 */
async function sandboxThatShows(
  paths: readonly string[],
  { workspace, sandbox: open }: ShellSetup,
): Promise<Sandbox | undefined> {
  const identities = paths.map((path) => identify(workspace, path));
  const isExample = (real: string): boolean => isExampleOrFixture(displayPath(workspace, real)) && looksSecret(real);
  if (identities.every(({ real }) => isWithin(workspace, real) && !isExample(real))) return undefined;
  const sandbox = await open({ quietly: true });
  if (!sandbox || (await sandbox.masks()).hidesGit) return undefined;
  for (const { real, links } of identities) {
    if (![real, ...links].every((path) => isInView(sandbox.view, path)) || (await isMasked([real, ...links], sandbox)))
      return undefined;
  }
  return sandbox;
}

function footprintOf({ access, runs }: CommandPlan): Footprint {
  const sandboxed = runs === "sandboxed" || undefined;
  // With neither reads nor writes, the command runs alone.
  if (access === "write" || access === "workspace-write") return { access, sandboxed };
  const role = access === "read" ? "check" : access;
  return { access, role, reads: [EVERYTHING], ...(sandboxed ? { sandboxed } : { writes: [] }) };
}

/** Builds the line's footprint and rule target, from its plan and the current state of the disk. */
export function declareLine(line: CommandLine, plan: CommandPlan, setup: ShellSetup): CallDeclaration {
  const located = locateLine(line, setup.workspace);
  const target = ruleTarget(located, setup);
  // The sandbox itself keeps secrets and denied paths from the command.
  if (plan.runs === "sandboxed") return { footprint: footprintOf(plan), target, concern: plan.why };
  const paths = plan.runs === "harmless" ? harmlessReads(located) : undefined;
  if (paths) {
    const pauses = line.commands.some((command) => withoutTimeout(command).words[0] === "sleep");
    return { footprint: { reads: [EVERY_PATH, ...paths], ...(pauses && { role: "pause" }) }, target };
  }
  return {
    // A harmless line can stop being harmless, for example when its glob now matches a file named like a flag.
    footprint: footprintOf(plan.runs === "harmless" ? { runs: "unconfined", access: "write" } : plan),
    target,
    mentions: mentionsInLine(located, { generous: true }),
    concern: plan.why,
    lacksOverlay: plan.lacksOverlay,
  };
}

/** Whether earlier calls can change which paths the line names, because it has a `cd` or a glob. */
export function dependsOnDisk({ commands }: CommandLine): boolean {
  return commands.some((command) => changesFolder(command) || command.args.some(({ pattern }) => pattern));
}
