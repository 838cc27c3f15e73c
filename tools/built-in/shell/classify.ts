import { type Access, combinedAccess, pathsIn } from "../../../src/contract/footprint.ts";
import type { Mention } from "../../../src/contract/tool.ts";
import { isFile } from "../../../src/workspace/files.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, looksSecret } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { type ShellArgument, WILDCARD } from "./arguments.ts";
import { accessOf, changedPaths, changesOnlyRepository, has, printsRawObjects } from "./effects.ts";
import { leavesWorkspace, locateLine, realPathsOf } from "./folders.ts";
import { harmlessReads } from "./harmless.ts";
import { type CommandLine, evidentCommands, type SimpleCommand } from "./parse.ts";
import { mentionsIn } from "./rule-target.ts";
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
    const obstacle = await whySandboxWouldFail(line, { ...setup, sandbox, isAnnounced });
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

/** An access that a part of a line visibly needs. */
type Requirement = Pick<CommandPlan, "access" | "why">;

/** A command that a line evidently runs. */
interface Step extends SimpleCommand {
  /** The latest `cd` before it led to a scratch folder. */
  readonly isInScratch: boolean;
  /** The paths that it is seen to write, itself or by a redirect, and those that are meant to outlast the line. */
  readonly written: readonly ShellArgument[];
  readonly lasting: readonly ShellArgument[];
}

interface SandboxFacts extends Pick<ShellSetup, "protectedPaths"> {
  readonly sandbox: Sandbox;
  /** Whether an earlier call of the batch names a path, in which case that call may be about to create it. */
  readonly isAnnounced: (path: string) => boolean;
}

/** The sandbox has its own versions of these paths, which work as well as the host's. */
const SANDBOX_DEVICES =
  /^\/dev\/(null|zero|u?random|std\w+|fd\/|tty|pts\/|tcp\/)|^\/proc\/(\d+\/fd|cpuinfo|meminfo|version|sys\/)/;
/** Bash or the sandbox always sets these variables. */
const ALWAYS_SET = /^(_|OLDPWD|SHLVL|TMPDIR|HOSTNAME)$/;

/** Finds visible writes and uses of the host. With `isConfined`, effects that stay inside the sandbox do not count. */
function requiredAccess(line: CommandLine, isConfined: boolean): Requirement[] {
  // A line that starts a server may call it and end it.
  const servesItself = ({ program, texts }: Step): boolean =>
    line.usesAmpersand && (program === "kill" || has(texts, /^(https?:\/\/)?(localhost|127\.0\.0\.1)[:/]/));
  return stepsOf(line).flatMap((step): Requirement[] => {
    const writes = (isConfined ? step.lasting : step.written).map((path): Requirement => {
      const access = leavesWorkspace(knownPartOf(path, step), step) ? "write" : "workspace-write";
      return { access, why: `is seen to write ${path.typed}` };
    });
    const access = accessOf(step);
    const staysInScratch = step.isInScratch && (access === "workspace-write" || changesOnlyRepository(step));
    if (!access || (isConfined && (servesItself(step) || staysInScratch))) return writes;
    const { program } = step;
    if (access === "remote-read") return [...writes, { access, why: `needs the network or the host for ${program}` }];
    const why = `is seen to change something with ${program}`;
    return [...writes, { access: leavesWorkspace(".", step) ? "write" : access, why }];
  });
}

function stepsOf({ commands, source }: CommandLine): Step[] {
  let isInScratch = false;
  const lasts = (path: ShellArgument): boolean =>
    !isScratch(path, source) && !(isInScratch && /^[^/~]/.test(path.typed));
  return commands.flatMap((outer) => {
    const steps = evidentCommands(outer).map((command): Step => {
      const written = [...command.outputs, ...changedPaths(command)];
      return { ...command, isInScratch, written, lasting: written.filter(lasts) };
    });
    const folder = outer.words[0] === "cd" ? outer.args[1] : undefined;
    const isRelative = /^[^/]/.test(folder?.text ?? folder?.pattern ?? "");
    if (folder && !(isInScratch && isRelative)) isInScratch = isScratch(folder, source);
    return steps;
  });
}

/** A glob or a variable in a written path stands for the folder that is spelt out before it. */
function knownPartOf({ text, pattern, typed }: ShellArgument, { workspace }: Step): string {
  if (text !== undefined) return text;
  if (/^"?(~|\$\{?HOME\b)/.test(typed))
    return identify(workspace, typed.replaceAll('"', "").replace(/^\$\{?HOME\}?/, "~")).real;
  const spelt = pattern?.replaceAll(WILDCARD, "*") ?? typed.replace(/["']/g, "");
  return spelt.replace(/[^/]*[*$`{].*$/s, "");
}

/** For a path in a temporary folder, returns its top entry: `/tmp/a` for `/tmp/a/b`. */
const scratchNameOf = (path = ""): string | undefined => /^\/(?:var\/)?tmp\/[^/]+/.exec(path)?.[0];

/**
 * Guesses whether a path is a scratch file: it is under /tmp and is named twice or is the log of a check, or it is in a
 * variable, which most often comes from mktemp. If the guess is wrong, the sandbox drops the write and the result says so.
 */
function isScratch({ text, typed }: ShellArgument, source: string): boolean {
  const name = scratchNameOf(text ?? typed.replaceAll('"', ""));
  // Only a log takes errors too. Other output, such as a saved diff, may be all that is left of something.
  const isLog =
    /\.(log|out|txt)$/.test(text ?? "") && /2>&1|&>|\|&/.test(source) && !/\b(git|cp|mv|cat)\s/.test(source);
  if (name !== undefined) return isLog || source.indexOf(name) !== source.lastIndexOf(name);
  const [start, variable] = (text === undefined && /^"?\$\{?(\w*)/.exec(typed)) || [];
  if (!start || variable === "HOME" || variable === "PWD") return false;
  if (!variable) return /mktemp/.test(typed);
  // The variable of a loop, and one that is set to a relative path, name files of the workspace.
  return !new RegExp(`\\b((for|read( -r)?) ${variable}\\b|${variable}=["']?[\\w.])`).test(source);
}

/** Explains why a line that the sandbox could confine would still fail there, if the parser can tell. */
async function whySandboxWouldFail(line: CommandLine, facts: SandboxFacts): Promise<string | undefined> {
  const { sandbox } = facts;
  const steps = stepsOf(line);
  const programs = steps.map(({ program }) => program);
  const isWithheld = (name: string): boolean => name in process.env && !(name in sandbox.env) && !ALWAYS_SET.test(name);
  const isSet = (name: string): boolean => new RegExp(`\\b(${name}=|(for|read) ${name}\\b)`).test(line.source);
  const variable = [...new Set(line.variables)].find((name) => isWithheld(name) && !isSet(name));
  if (variable) return `reads a variable that the sandbox withholds ($${variable})`;
  // Some systems export a `which` that only wraps the program.
  const called = programs.find((name) => `BASH_FUNC_${name}%%` in process.env && name !== "which");
  if (called) return `calls your bash function ${called}`;
  const path = await hiddenPathIn(line, steps, facts);
  if (path) return `names a path that the sandbox hides (${displayPath(line.workspace, path)})`;
  // The changes of a command are not applied if one is to a protected path or a secret.
  for (const real of steps.flatMap(changedFilesOf)) {
    const what = facts.protectedPaths.whatIs(real) ?? ((await isMasked([real], sandbox)) && "a hidden file");
    if (what) return `writes ${what}: ${displayPath(line.workspace, real)}`;
  }

  if (!programs.includes("git")) return undefined;
  if (steps.some(printsRawObjects)) return "can print secrets from git's history";
  return (await sandbox.masks()).hidesGit ? "needs git's history (the sandbox hides it here)" : undefined;
}

function changedFilesOf(step: Step): string[] {
  const pathsOf = (arg: ShellArgument): string[] => realPathsOf(knownPartOf(arg, step), step);
  // An operand of `sed -i` or a formatter is taken for a file if it names one, and is not the value of a flag.
  const rewritten = !step.isInScratch && accessOf(step) === "workspace-write" ? step.args.slice(1) : [];
  const operands = rewritten.filter((_, previous) => !/^--(config|ignore)/.test(step.words[previous] ?? ""));
  return [...step.lasting.flatMap(pathsOf), ...operands.flatMap(pathsOf).filter(isFile)];
}

async function hiddenPathIn(line: CommandLine, steps: Step[], facts: SandboxFacts): Promise<string | undefined> {
  const { sandbox, isAnnounced } = facts;
  const written = [...line.commands.flatMap(({ outputs }) => outputs), ...steps.flatMap(changedPaths)];
  const ownScratch = new Set(written.flatMap(({ text }) => scratchNameOf(text) ?? []));
  const programs = steps.flatMap(({ args: [program] }): Mention[] =>
    program && /^[~/]/.test(program.typed) ? [{ path: program.text ?? program.typed, onlyIf: "exists" }] : [],
  );
  // A lone slash names the root folder only for these programs. Elsewhere it is a separator, as in `cut -d /`.
  const searchesAll = steps.some(({ program, words }) => /^(find|ls|du|cd|tree)$/.test(program) && words.includes("/"));
  for (const { path, onlyIf } of [...mentionsIn(line, false), ...programs]) {
    const { real, links, missing, isFolder } = identify(line.workspace, path);
    if (SANDBOX_DEVICES.test(path) || SANDBOX_DEVICES.test(real)) continue;
    if (isInView(sandbox.view, real)) {
      const isPath = missing.length === 0 ? !(isFolder && onlyIf === "is-file") : !onlyIf;
      if (isPath && (await isMasked([real, ...links], sandbox))) return real;
    } else {
      // A glob stands for the folder that it starts from.
      const start = identify("/", onlyIf ? real : real.replace(/[^/]*[*?[].*$/s, ""));
      const isOwn = ownScratch.has(scratchNameOf(real) ?? "");
      if ((start.missing.length === 0 || isAnnounced(path)) && !isOwn && (start.real !== "/" || searchesAll))
        return real;
    }
  }
  return undefined;
}

async function isMasked(paths: readonly string[], sandbox: Sandbox): Promise<boolean> {
  const hidden = paths.find((path) => sandbox.hides(path));
  if (hidden === undefined) return false;
  // Only git knows whether an example is committed, and so is shown.
  if (!isExampleOrFixture(displayPath(sandbox.view.root, hidden))) return true;
  const { files, folders } = await sandbox.masks();
  return files.includes(hidden) || folders.some((folder) => isWithin(folder, hidden));
}
