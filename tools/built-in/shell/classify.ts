import { type Access, combinedAccess, EVERY_PATH, EVERYTHING, pathsIn } from "../../../src/contract/footprint.ts";
import type { CallDeclaration } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, looksSecret } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { isMasked, requiredAccess, whySandboxWouldFail } from "./escalation.ts";
import { locateLine } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import { mentionsIn } from "./mentions.ts";
import { type CommandLine, withoutTimeout } from "./parse.ts";
import { ruleTarget } from "./rule-target.ts";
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

/** The runs of an `each` are one call to the rest of the batch, so all get the access that covers every one. */
export async function planCommand(
  lines: readonly CommandLine[],
  stated: Access,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandPlan> {
  const located = lines.map(locateLine);
  const reads = located.map(harmlessReads);
  if (reads.every((paths) => paths !== undefined)) {
    const sandbox = stated === "read" && (await sandboxThatShows(pathsIn(reads.flat()), setup));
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
  const needsNoSandbox = stated === "remote-read" || setup.mode === "trust";
  if (access === "write" || (needsNoSandbox && access !== "workspace-write"))
    return { runs: "unconfined", access, why };

  const sandbox = await setup.sandbox({ quietly: access === "workspace-write" });
  if (access === "workspace-write" && !sandbox?.backEnd.hasOverlays)
    return { runs: "unconfined", access: "write", why, lacksOverlay: true };
  if (!sandbox) return { runs: "unconfined", access: "write" };
  if (access === "remote-read") return { runs: "unconfined", access, why };
  for (const line of located) {
    const obstacle = await whySandboxWouldFail(line, { sandbox, protectedPaths: setup.protectedPaths, isAnnounced });
    if (obstacle) return { runs: "unconfined", access: "write", why: obstacle };
  }
  return { runs: "sandboxed", access, sandbox, why };
}

/**
 * A harmless command asks before it reads outside the workspace, or an example such as .env.example.
 * If the sandbox shows all that the command names anyway, it can run there unasked.
 */
async function sandboxThatShows(paths: readonly string[], setup: ShellSetup): Promise<Sandbox | undefined> {
  const { workspace } = setup;
  const identities = paths.map((path) => identify(workspace, path));
  const isExample = (real: string): boolean => isExampleOrFixture(displayPath(workspace, real)) && looksSecret(real);
  if (identities.every(({ real }) => isWithin(workspace, real) && !isExample(real))) return undefined;
  const sandbox = await setup.sandbox({ quietly: true });
  if (!sandbox || (await sandbox.masks()).hidesGit) return undefined;
  for (const way of identities.map(({ real, links }) => [real, ...links]))
    if (!way.every((path) => isInView(sandbox.view, path)) || (await isMasked(way, sandbox))) return undefined;
  return sandbox;
}

/** Builds the line's footprint and rule target, from its plan and the current state of the disk. */
export function declareLine(parsed: CommandLine, plan: CommandPlan, setup: ShellSetup): CallDeclaration {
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
  return {
    ...facts,
    footprint: { access, role, reads: [EVERYTHING], ...(sandboxed ? { sandboxed } : { writes: [] }) },
  };
}
