import { EVERY_PATH, EVERYTHING, type Footprint, UNKNOWN } from "../../../src/contract/footprint.ts";
import type { SandboxMode } from "../../../src/contract/sandbox.ts";
import type { CallDeclaration } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, looksSecret } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { hiddenNeed, isMasked, seenEffects } from "./escalation.ts";
import { changesFolder, foldersIn } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import type { Line } from "./parse.ts";
import { mentionsInLine, type PlacedLine, ruleTarget } from "./rule-target.ts";
import { withoutTimeout } from "./unwrap.ts";

export type Access = "read" | "remote-read" | "write";

/** Where the shell tool works. */
export interface ShellSetup {
  readonly workspace: string;
  readonly mode: SandboxMode;
  /** Opens the sandbox on first use. If there is none it gives nothing, and unless `quietly` tells the user once. */
  sandbox(options?: { quietly: boolean }): Promise<Sandbox | undefined>;
}

/** How a command is run and ordered. A `trusted` one is a check that runs unconfined, under `--sandbox trust`. */
export type CommandClass =
  | { readonly kind: "harmless" | "trusted" }
  | { readonly kind: "sandboxed"; readonly sandbox: Sandbox }
  /** `why` says what has moved the command here from the access that the model gave it. */
  | { readonly kind: "remote-read" | "write"; readonly why?: string };

const ORDER: readonly CommandClass["kind"][] = ["harmless", "sandboxed", "trusted", "remote-read", "write"];

export function placeLine(line: Line, workspace: string): PlacedLine {
  return { line, workspace, foldersOf: foldersIn(line, workspace) };
}

/** The runs of an `each` are one call to the rest of the batch, so all get the class of the most demanding one. */
export async function classify(
  lines: readonly Line[],
  access: Access,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandClass> {
  const placed = lines.map((line) => placeLine(line, setup.workspace));
  const reads = placed.map(({ line, foldersOf, workspace }) => harmlessReads(line, foldersOf, workspace));
  if (reads.every((paths) => paths !== undefined)) {
    const sandbox =
      access === "read"
        ? await sandboxThatShows(
            reads.flat().map(({ path }) => path),
            setup,
          )
        : undefined;
    return sandbox ? { kind: "sandboxed", sandbox } : { kind: "harmless" };
  }
  if (access === "write") return { kind: "write" };
  let highest: CommandClass = { kind: "harmless" };
  for (const line of placed) {
    const found = await classOf(line, access, setup, isAnnounced);
    if (ORDER.indexOf(found.kind) > ORDER.indexOf(highest.kind)) highest = found;
  }
  return highest;
}

async function classOf(
  placed: PlacedLine,
  access: Access,
  setup: ShellSetup,
  isAnnounced: (path: string) => boolean,
): Promise<CommandClass> {
  const seen = seenEffects(placed, access === "read" && setup.mode === "auto");
  if (seen?.access === "write") return { kind: "write", why: seen.why };
  if (access === "remote-read") return { kind: "remote-read" };
  if (setup.mode === "trust") return seen ? { kind: "remote-read", why: seen.why } : { kind: "trusted" };
  const sandbox = await setup.sandbox();
  if (!sandbox) return { kind: "write" };
  if (seen) return { kind: "remote-read", why: seen.why };
  const why = await hiddenNeed(placed, sandbox, isAnnounced);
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

/** What a line of this class tells the scheduler and the policy, as the disk is now. */
export function declareLine(line: Line, found: CommandClass, workspace: string): CallDeclaration {
  const placed = placeLine(line, workspace);
  const target = ruleTarget(placed);
  // The sandbox itself keeps secrets and denied paths from the command.
  if (found.kind === "sandboxed") return { footprint: FOOTPRINTS.sandboxed, target };
  const paths = found.kind === "harmless" ? harmlessReads(line, placed.foldersOf, workspace) : undefined;
  if (paths) {
    const pauses = line.commands.some((command) => withoutTimeout(command).words[0] === "sleep");
    return { footprint: { reads: [EVERY_PATH, ...paths], ...(pauses && { role: "pause" }) }, target };
  }
  // A line that was harmless is no longer so if, say, its glob has come to match a file named like a flag.
  const footprint = FOOTPRINTS[found.kind === "harmless" ? "write" : found.kind];
  return {
    footprint,
    target,
    mentions: mentionsInLine(placed, { generous: true }),
    concern: "why" in found ? found.why : undefined,
  };
}

/** Whether earlier calls can change what the line names. */
export function dependsOnDisk({ commands }: Line): boolean {
  return commands.some((command) => changesFolder(command) || command.args.some(({ pattern }) => pattern));
}
