import type { Access } from "../../../src/contract/footprint.ts";
import type { Mention } from "../../../src/contract/tool.ts";
import { isFile } from "../../../src/workspace/files.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import type { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import { isExampleOrFixture } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import { type ShellArgument, WILDCARD } from "./arguments.ts";
import { accessOf, changedPaths, changesOnlyRepository, printsRawObjects } from "./effects.ts";
import { type Folders, pathFrom } from "./folders.ts";
import { argumentTexts, evidentCommands, programOf, type SimpleCommand } from "./parse.ts";
import { type LocatedLine, mentionsInLine } from "./rule-target.ts";

/** An access that a part of a line visibly needs. `why` completes the sentence "it …". */
interface Requirement {
  readonly access: Access;
  readonly why: string;
}

/** A command that a line evidently runs, and where. */
interface Step {
  readonly command: SimpleCommand;
  readonly folders: Folders;
  /** The latest `cd` before it led to a scratch folder. */
  readonly isInScratch: boolean;
  /** The paths that it is seen to write, itself or by a redirect. */
  readonly written: readonly ShellArgument[];
}

interface SandboxFacts {
  readonly sandbox: Sandbox;
  readonly protectedPaths: ProtectedPaths;
  /** Whether an earlier call of the batch names a path, in which case that call may be about to create it. */
  readonly isAnnounced: (path: string) => boolean;
}

/** The sandbox has its own versions of these paths, which work as well as the host's. */
const SANDBOX_DEVICES =
  /^\/dev\/(null|zero|u?random|std\w+|fd\/|tty|pts\/|tcp\/)|^\/proc\/(\d+\/fd|cpuinfo|meminfo|version|sys\/)/;
/** Bash or the sandbox always sets these variables. */
const ALWAYS_SET = /^(_|OLDPWD|SHLVL|TMPDIR|HOSTNAME)$/;

/** Finds visible writes and uses of the host. With `isConfined`, effects that stay inside the sandbox do not count. */
export function requiredAccess(located: LocatedLine, isConfined: boolean): Requirement[] {
  const { line, workspace } = located;
  // A line that starts a server may call it and end it.
  const servesItself = (command: SimpleCommand): boolean =>
    line.usesAmpersand &&
    (programOf(command) === "kill" ||
      argumentTexts(command).some((arg) => /^(https?:\/\/)?(localhost|127\.0\.0\.1)[:/]/.test(arg)));
  return stepsOf(located).flatMap((step): Requirement[] => {
    const { command, isInScratch } = step;
    const writes = (isConfined ? lastingWrites(step, line.source) : step.written).map((path): Requirement => {
      const isInside = realPathsOf(path, step, workspace).every((real) => isWithin(workspace, real));
      return { access: isInside ? "workspace-write" : "write", why: `is seen to write ${path.typed}` };
    });
    const access = accessOf(command);
    const staysInScratch = isInScratch && (access === "workspace-write" || changesOnlyRepository(command));
    if (!access || (isConfined && (servesItself(command) || staysInScratch))) return writes;
    const program = programOf(command);
    if (access === "remote-read") return [...writes, { access, why: `needs the network or the host for ${program}` }];
    const leavesWorkspace = step.folders?.some((folder) => !isWithin(workspace, identify(workspace, folder).real));
    return [
      ...writes,
      { access: leavesWorkspace ? "write" : access, why: `is seen to change something with ${program}` },
    ];
  });
}

function stepsOf({ line, foldersOf }: LocatedLine): Step[] {
  let isInScratch = false;
  // The redirect of a loop or a group belongs to no simple command, so it is counted with the last one.
  const ofGroups = line.outputs.filter((path) => !line.commands.some(({ outputs }) => outputs?.includes(path)));
  return line.commands.flatMap((outer, index) => {
    const redirects = [...(outer.outputs ?? []), ...(index === line.commands.length - 1 ? ofGroups : [])];
    const steps = evidentCommands(outer).map((command): Step => {
      const written = [...(command === outer ? redirects : (command.outputs ?? [])), ...changedPaths(command)];
      return { command, folders: foldersOf(outer), isInScratch, written };
    });
    const folder = outer.words[0] === "cd" ? outer.args[1] : undefined;
    if (folder && !(isInScratch && isRelative(folder))) isInScratch = isScratch(folder, line.source);
    return steps;
  });
}

const isRelative = ({ text, pattern }: ShellArgument): boolean => /^[^/]/.test(text ?? pattern ?? "");

/** The writes of a step that are meant to outlast the line. */
function lastingWrites({ written, isInScratch }: Step, source: string): ShellArgument[] {
  return written.filter((path) => !isScratch(path, source) && !(isInScratch && /^[^/~]/.test(path.typed)));
}

/** Where a written path may lead. A glob or a variable stands for the folder that is spelt out before it. */
function realPathsOf({ text, pattern, typed }: ShellArgument, { folders }: Step, workspace: string): string[] {
  if (text === undefined && /^"?(~|\$\{?HOME\b)/.test(typed))
    return [identify(workspace, typed.replaceAll('"', "").replace(/^\$\{?HOME\}?/, "~")).real];
  const spelt = pattern?.replaceAll(WILDCARD, "*") ?? typed.replace(/["']/g, "");
  const path = text ?? spelt.replace(/[^/]*[*$`{].*$/s, "");
  return (folders ?? [workspace]).map((folder) => identify(workspace, pathFrom(folder, path, workspace)).real);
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
export async function whySandboxWouldFail(located: LocatedLine, facts: SandboxFacts): Promise<string | undefined> {
  const { line } = located;
  const { sandbox, isAnnounced } = facts;
  const commands = line.commands.flatMap((command) => evidentCommands(command));
  const isWithheld = (name: string): boolean => name in process.env && !(name in sandbox.env) && !ALWAYS_SET.test(name);
  const variable = [...new Set(line.variables)].find((name) => isWithheld(name) && !setsVariable(line.source, name));
  if (variable) return `reads a variable that the sandbox withholds ($${variable})`;
  // Some systems export a `which` that only wraps the program.
  const called = commands.map(programOf).find((name) => `BASH_FUNC_${name}%%` in process.env && name !== "which");
  if (called) return `calls your bash function ${called}`;
  const path = await hiddenPathIn(located, commands, sandbox, isAnnounced);
  if (path) return `names a path that the sandbox hides (${displayPath(located.workspace, path)})`;
  const refusal = await whyChangeWouldBeRefused(located, facts);
  if (refusal) return refusal;

  if (!commands.some((command) => programOf(command) === "git")) return undefined;
  if (commands.some(printsRawObjects)) return "can print secrets from git's history";
  return (await sandbox.masks()).hidesGit ? "needs git's history (the sandbox hides it here)" : undefined;
}

/** The changes of a command are not applied if one is to a protected path or a secret. */
async function whyChangeWouldBeRefused(located: LocatedLine, facts: SandboxFacts): Promise<string | undefined> {
  const { line, workspace } = located;
  for (const step of stepsOf(located)) {
    const pathsOf = (args: readonly ShellArgument[]): string[] =>
      args.flatMap((it) => realPathsOf(it, step, workspace));
    // An operand of `sed -i` or a formatter is taken for a file if it names one, and is not the value of a flag.
    const { args, words } = step.command;
    const rewrites = !step.isInScratch && accessOf(step.command) === "workspace-write";
    const operands = rewrites
      ? args.filter((_, index) => index > 0 && !/^--(config|ignore)/.test(words[index - 1] ?? ""))
      : [];
    for (const real of [...pathsOf(lastingWrites(step, line.source)), ...pathsOf(operands).filter(isFile)]) {
      const what = facts.protectedPaths.whatIs(real) ?? ((await isMasked([real], facts.sandbox)) && "a hidden file");
      if (what) return `writes ${what}: ${displayPath(workspace, real)}`;
    }
  }
  return undefined;
}

async function hiddenPathIn(
  located: LocatedLine,
  commands: readonly SimpleCommand[],
  sandbox: Sandbox,
  isAnnounced: (path: string) => boolean,
): Promise<string | undefined> {
  const { line, workspace } = located;
  const ownScratch = new Set(
    [...line.outputs, ...commands.flatMap(changedPaths)].map(({ text }) => scratchNameOf(text)),
  );
  const programs = commands.flatMap(({ args: [program] }): Mention[] =>
    program && /^[~/]/.test(program.typed) ? [{ path: program.text ?? program.typed, onlyIf: "exists" }] : [],
  );
  // A lone slash names the root folder only for these programs. Elsewhere it is a separator, as in `cut -d /`.
  const searchesAll = commands.some((it) => /^(find|ls|du|cd|tree)$/.test(programOf(it)) && it.words.includes("/"));
  for (const { path, onlyIf } of [...mentionsInLine(located, { generous: false }), ...programs]) {
    const { real, links, missing, isFolder } = identify(workspace, path);
    if (SANDBOX_DEVICES.test(path) || SANDBOX_DEVICES.test(real)) continue;
    if (isInView(sandbox.view, real)) {
      const isPath = missing.length === 0 ? !(isFolder && onlyIf === "is-file") : !onlyIf;
      if (isPath && (await isMasked([real, ...links], sandbox))) return real;
    } else {
      // A glob stands for the folder that it starts from.
      const start = identify("/", onlyIf ? real : real.replace(/[^/]*[*?[].*$/s, ""));
      const isOwn = scratchNameOf(real) !== undefined && ownScratch.has(scratchNameOf(real));
      if ((start.missing.length === 0 || isAnnounced(path)) && !isOwn && (start.real !== "/" || searchesAll))
        return real;
    }
  }
  return undefined;
}

const setsVariable = (source: string, name: string): boolean =>
  new RegExp(`\\b(${name}=|(for|read) ${name}\\b)`).test(source);

export async function isMasked(paths: readonly string[], sandbox: Sandbox): Promise<boolean> {
  const hidden = paths.find((path) => sandbox.hides(path));
  if (hidden === undefined) return false;
  // Only git knows whether an example is committed, and so is shown.
  if (!isExampleOrFixture(displayPath(sandbox.view.root, hidden))) return true;
  const { files, folders } = await sandbox.masks();
  return files.includes(hidden) || folders.some((folder) => isWithin(folder, hidden));
}
