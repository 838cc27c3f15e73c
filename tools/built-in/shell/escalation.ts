import type { Mention } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import type { ShellArgument } from "./arguments.ts";
import { changedPaths, effectOf, printsRawObjects } from "./effects.ts";
import { argumentTexts, programOf, type SimpleCommand } from "./parse.ts";
import { type LocatedLine, mentionsInLine } from "./rule-target.ts";
import { evidentCommands } from "./unwrap.ts";

/** The access that a line visibly needs, if that is more than `read`. `why` completes the sentence "it …". */
export interface Escalation {
  readonly access: "remote-read" | "write";
  readonly why: string;
}

/** The sandbox has its own versions of these paths, which work as well as the host's. */
const SANDBOX_DEVICES =
  /^\/dev\/(null|zero|u?random|std\w+|fd\/|tty|pts\/|tcp\/)|^\/proc\/(\d+\/fd|cpuinfo|meminfo|version|sys\/)/;
/** Bash or the sandbox always sets these variables. */
const ALWAYS_SET = /^(_|OLDPWD|SHLVL|TMPDIR|XDG_CACHE_HOME|GOCACHE|HOSTNAME)$/;

/** Finds visible writes and uses of the host. With `isConfined`, effects that stay inside the sandbox do not count. */
export function seenEffects({ line }: LocatedLine, isConfined: boolean): Escalation | undefined {
  const commands = line.commands.flatMap((command) => evidentCommands(command));
  // A line that starts a server may call it and end it.
  const servesItself = (command: SimpleCommand): boolean =>
    isConfined &&
    line.usesAmpersand &&
    (programOf(command) === "kill" ||
      argumentTexts(command).some((arg) => /^(https?:\/\/)?(localhost|127\.0\.0\.1)[:/]/.test(arg)));
  const effects = commands.flatMap((command) => {
    const effect = servesItself(command) ? undefined : effectOf(command);
    return effect ? { effect, program: programOf(command) } : [];
  });
  const entersScratch = commands.some(
    ({ words, args }) => words[0] === "cd" && args[1] && isScratch(args[1], line.source),
  );
  const written = [...line.outputs, ...commands.flatMap(changedPaths)].find(
    (path) => !isConfined || !(isScratch(path, line.source) || (entersScratch && /^[^/~]/.test(path.typed))),
  );
  if (written) return { access: "write", why: `is seen to write ${written.typed}` };
  const found = effects.find(({ effect }) => effect === "changes") ?? effects[0];
  if (found?.effect === "changes") return { access: "write", why: `is seen to change something with ${found.program}` };
  return found && { access: "remote-read", why: `needs the network or the host for ${found.program}` };
}

/** For a path in a temporary folder, returns its top entry: `/tmp/a` for `/tmp/a/b`. */
const scratchNameOf = (path = ""): string | undefined => /^\/(?:var\/)?tmp\/[^/]+/.exec(path)?.[0];

/**
 * Guesses whether a path is a scratch file: either the line names it twice under /tmp, or it is in a variable, which
 * most often comes from mktemp. If the guess is wrong, the sandbox drops the write and the result says so.
 */
function isScratch({ text, typed }: ShellArgument, source: string): boolean {
  if (text === undefined) return /^"?\$(?!\{?HOME)/.test(typed);
  const name = scratchNameOf(text);
  return name !== undefined && source.indexOf(name) !== source.lastIndexOf(name);
}

/**
 * Explains why a line that changes nothing would still fail in the sandbox, if the parser can tell. `isAnnounced` says
 * whether an earlier call of the batch names a path, in which case that call may be about to create it.
 */
export async function hiddenNeed(
  located: LocatedLine,
  sandbox: Sandbox,
  isAnnounced: (path: string) => boolean,
): Promise<string | undefined> {
  const { line } = located;
  const commands = line.commands.flatMap((command) => evidentCommands(command));
  const isWithheld = (name: string): boolean => name in process.env && !(name in sandbox.env) && !ALWAYS_SET.test(name);
  const variable = [...new Set(line.variables)].find((name) => isWithheld(name) && !setsVariable(line.source, name));
  if (variable) return `reads a variable that the sandbox withholds ($${variable})`;
  // Some systems export a `which` that only wraps the program.
  const called = commands.map(programOf).find((name) => `BASH_FUNC_${name}%%` in process.env && name !== "which");
  if (called) return `calls your bash function ${called}`;
  const path = await hiddenPathIn(located, commands, sandbox, isAnnounced);
  if (path) return `names a path that the sandbox hides (${displayPath(located.workspace, path)})`;

  if (!commands.some((command) => programOf(command) === "git")) return undefined;
  if (commands.some(printsRawObjects)) return "can print secrets from git's history";
  return (await sandbox.masks()).hidesGit ? "needs git's history (the sandbox hides it here)" : undefined;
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
