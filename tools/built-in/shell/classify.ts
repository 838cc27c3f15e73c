import { EVERY_PATH, EVERYTHING, type Footprint, UNKNOWN } from "../../../src/contract/footprint.ts";
import type { CallDeclaration } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, looksSecret } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { hiddenNeed, isMasked, seenEffects } from "./escalation.ts";
import { changesFolder, foldersIn } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import type { CommandLine } from "./parse.ts";
import { type LocatedLine, mentionsInLine, ruleTarget } from "./rule-target.ts";
import type { ShellSetup } from "./setup.ts";
import { withoutTimeout } from "./unwrap.ts";

export type ShellAccess = "read" | "remote-read" | "write";

/** How a command is run and ordered. A `trusted` one is a check that runs unconfined, under `--sandbox trust`. */
export type CommandClass =
  | { readonly kind: "harmless" | "trusted" }
  | { readonly kind: "sandboxed"; readonly sandbox: Sandbox }
  /** `why` explains why the command needs more access than the model asked for. */
  | { readonly kind: "remote-read" | "write"; readonly why?: string };

const BY_ACCESS_NEEDED: readonly CommandClass["kind"][] = ["harmless", "sandboxed", "trusted", "remote-read", "write"];

export function locateLine(line: CommandLine, workspace: string): LocatedLine {
  return { line, workspace, foldersOf: foldersIn(line, workspace) };
}

/** The runs of an `each` are one call to the rest of the batch, so all get the class of the most demanding one. */
export async function classify(
  lines: readonly CommandLine[],
  access: ShellAccess,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandClass> {
  const located = lines.map((line) => locateLine(line, setup.workspace));
  const reads = located.map(({ line, foldersOf, workspace }) => harmlessReads(line, foldersOf, workspace));
  if (reads.every((paths) => paths !== undefined)) {
    const paths = reads.flat().map(({ path }) => path);
    const sandbox = access === "read" ? await sandboxThatShows(paths, setup) : undefined;
    return sandbox ? { kind: "sandboxed", sandbox } : { kind: "harmless" };
  }
  if (access === "write") return { kind: "write" };
  let highest: CommandClass = { kind: "harmless" };
  for (const line of located) {
    const commandClass = await classOf(line, access, setup, isAnnounced);
    if (BY_ACCESS_NEEDED.indexOf(commandClass.kind) > BY_ACCESS_NEEDED.indexOf(highest.kind)) highest = commandClass;
  }
  return highest;
}

async function classOf(
  located: LocatedLine,
  access: ShellAccess,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandClass> {
  const seen = seenEffects(located, access === "read" && setup.mode === "auto");
  if (seen?.access === "write") return { kind: "write", why: seen.why };
  if (access === "remote-read") return { kind: "remote-read" };
  if (setup.mode === "trust") return seen ? { kind: "remote-read", why: seen.why } : { kind: "trusted" };
  const sandbox = await setup.sandbox();
  if (!sandbox) return { kind: "write" };
  if (seen) return { kind: "remote-read", why: seen.why };
  const why = await hiddenNeed(located, sandbox, isAnnounced);
  return why ? { kind: "write", why } : { kind: "sandboxed", sandbox };
}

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

const FOOTPRINTS: Record<Exclude<CommandClass["kind"], "harmless">, Footprint> = {
  sandboxed: { reads: [EVERYTHING], role: "check", sandboxed: true },
  trusted: { reads: [EVERYTHING], writes: [], role: "check" },
  "remote-read": { reads: [EVERYTHING], writes: [], role: "remote-read" },
  write: UNKNOWN,
};

/** Builds the line's footprint and rule target, from its class and the current state of the disk. */
export function declareLine(line: CommandLine, commandClass: CommandClass, workspace: string): CallDeclaration {
  const located = locateLine(line, workspace);
  const target = ruleTarget(located);
  // The sandbox itself keeps secrets and denied paths from the command.
  if (commandClass.kind === "sandboxed") return { footprint: FOOTPRINTS.sandboxed, target };
  const paths = commandClass.kind === "harmless" ? harmlessReads(line, located.foldersOf, workspace) : undefined;
  if (paths) {
    const pauses = line.commands.some((command) => withoutTimeout(command).words[0] === "sleep");
    return { footprint: { reads: [EVERY_PATH, ...paths], ...(pauses && { role: "pause" }) }, target };
  }
  // A harmless line can stop being harmless, for example when its glob now matches a file named like a flag.
  const footprint = FOOTPRINTS[commandClass.kind === "harmless" ? "write" : commandClass.kind];
  return {
    footprint,
    target,
    mentions: mentionsInLine(located, { generous: true }),
    concern: "why" in commandClass ? commandClass.why : undefined,
  };
}

/** Whether earlier calls can change which paths the line names, because it has a `cd` or a glob. */
export function dependsOnDisk({ commands }: CommandLine): boolean {
  return commands.some((command) => changesFolder(command) || command.args.some(({ pattern }) => pattern));
}
