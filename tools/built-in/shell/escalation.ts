import type { Mention } from "../../../src/contract/tool.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture } from "../../../src/workspace/secrets.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import { isInView } from "../../process/sandbox/view.ts";
import type { Argument } from "./arguments.ts";
import { changedPaths, effectOf, printsRawObjects } from "./effects.ts";
import { argumentTexts, programOf, type SimpleCommand } from "./parse.ts";
import { mentionsInLine, type PlacedLine } from "./rule-target.ts";
import { evidentCommands } from "./unwrap.ts";

/** The access that a line is seen to need, beyond `read`. `why` completes "it …". */
export interface Escalation {
  readonly access: "remote-read" | "write";
  readonly why: string;
}

/** The sandbox has its own of these, which serve as well as the host's. */
const PROVIDED =
  /^\/dev\/(null|zero|u?random|std\w+|fd\/|tty|pts\/|tcp\/)|^\/proc\/(\d+\/fd|cpuinfo|meminfo|version|sys\/)/;
/** Bash sets these itself, or the sandbox does. */
const ALWAYS_SET = /^(_|OLDPWD|SHLVL|TMPDIR|XDG_CACHE_HOME|GOCACHE|HOSTNAME)$/;

/** What a line is seen to do wherever it runs. With `isConfined`, what stays within a sandbox does not count. */
export function seenEffects({ line }: PlacedLine, isConfined: boolean): Escalation | undefined {
  const commands = line.commands.flatMap((command) => evidentCommands(command));
  // A line that starts a server may call it and end it.
  const servesItself = (command: SimpleCommand): boolean =>
    isConfined &&
    line.hasBackgroundJob &&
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

/** The entry of a temporary folder that a path is, or lies in. */
const scratchNameOf = (path = ""): string | undefined => /^\/(?:var\/)?tmp\/[^/]+/.exec(path)?.[0];

/**
 * A temporary file that the line itself goes on to use, or a path in a variable, which most often comes from mktemp.
 * If that guess is wrong, the sandbox drops the write and says so.
 */
function isScratch({ text, typed }: Argument, source: string): boolean {
  if (text === undefined) return /^"?\$(?!\{?HOME)/.test(typed);
  const name = scratchNameOf(text);
  return name !== undefined && source.indexOf(name) !== source.lastIndexOf(name);
}

/**
 * Why a line that changes nothing would still not work in this sandbox, if that can be seen.
 * `isAnnounced` says whether an earlier call of the batch names a path, and so may be about to make it.
 */
export async function hiddenNeed(
  placed: PlacedLine,
  sandbox: Sandbox,
  isAnnounced: (path: string) => boolean,
): Promise<string | undefined> {
  const { line } = placed;
  const commands = line.commands.flatMap((command) => evidentCommands(command));
  const isWithheld = (name: string): boolean => name in process.env && !(name in sandbox.env) && !ALWAYS_SET.test(name);
  const variable = [...new Set(line.variables)].find((name) => isWithheld(name) && !setsVariable(line.source, name));
  if (variable) return `reads a variable that the sandbox withholds ($${variable})`;
  // Some systems export a `which` that only wraps the program.
  const called = commands.map(programOf).find((name) => `BASH_FUNC_${name}%%` in process.env && name !== "which");
  if (called) return `calls your bash function ${called}`;
  const path = await hiddenPathIn(placed, commands, sandbox, isAnnounced);
  if (path) return `names a path that the sandbox hides (${displayPath(placed.workspace, path)})`;

  if (!commands.some((command) => programOf(command) === "git")) return undefined;
  if (commands.some(printsRawObjects)) return "can print secrets from git's history";
  return (await sandbox.masks()).hidesGit ? "needs git's history (the sandbox hides it here)" : undefined;
}

async function hiddenPathIn(
  placed: PlacedLine,
  commands: readonly SimpleCommand[],
  sandbox: Sandbox,
  isAnnounced: (path: string) => boolean,
): Promise<string | undefined> {
  const { line, workspace } = placed;
  const ownScratch = new Set(
    [...line.outputs, ...commands.flatMap(changedPaths)].map(({ text }) => scratchNameOf(text)),
  );
  const programs = commands.flatMap(({ args: [program] }): Mention[] =>
    program && /^[~/]/.test(program.typed) ? [{ path: program.text ?? program.typed, onlyIf: "exists" }] : [],
  );
  // Anywhere else, a lone slash is a separator, as in `cut -d /`.
  const searchesAll = commands.some((it) => /^(find|ls|du|cd|tree)$/.test(programOf(it)) && it.words.includes("/"));
  for (const { path, onlyIf } of [...mentionsInLine(placed, { generous: false }), ...programs]) {
    const { real, links, missing, isFolder } = identify(workspace, path);
    if (PROVIDED.test(path) || PROVIDED.test(real)) continue;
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
