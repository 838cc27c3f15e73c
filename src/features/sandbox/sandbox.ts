import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { isAbsolute } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Program } from "../../../tools/process/run-program.ts";
import { failsCheck } from "../../../tools/process/sandbox/dropped.ts";
import { droppedNotes, hiddenNotes } from "../../../tools/process/sandbox/notes.ts";
import type { Sandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { HiddenFile } from "../../../tools/process/sandbox/types.ts";
import { shellQuoted } from "../../contract/text.ts";
import { visibleLines } from "../../terminal/text/visible.ts";
import { displayPath } from "../../workspace/identity.ts";

const MAX_LISTED = 20;
const LAST_OUTPUT_MS = 500;

/** Says what a command in the sandbox can see. `facts` is what `--output json` prints. */
export async function describeSandbox(found: Sandbox): Promise<{ facts: object; text: string }> {
  const { view, backEnd, cache, env } = found;
  const { hidden } = await found.masks();
  const facts = {
    works: true,
    back_end: backEnd.name,
    project: [view.root, ...view.gitFolders],
    system: view.system,
    toolchains: view.toolchains,
    read: view.extra,
    hidden,
    variables: Object.keys(env).sort(),
    cache: cache.folder,
  };
  const section = (title: string, items: readonly string[]): string[] => {
    const more = items.length > MAX_LISTED ? [`and ${items.length - MAX_LISTED} more; --output json lists all`] : [];
    const listed = [...items.slice(0, MAX_LISTED), ...more].map((item) => `  ${item}`);
    return items.length > 0 ? [`${title}:`, ...listed] : [];
  };
  const shown = hidden.map((path) => displayPath(view.root, path));
  const projectFirst = shown.sort((a, b) => Number(isAbsolute(a)) - Number(isAbsolute(b)));
  const lines = [
    `The sandbox works here, with ${backEnd.name}. A command in it changes nothing, and reaches no network, socket or process.`,
    ...section("It sees the project", facts.project),
    ...section("The system", [view.system.join(" ")]),
    ...section("Your toolchains", view.toolchains),
    ...section("From sandbox.read", view.extra),
    ...section("It does not see the rest of your home folder, nor", projectFirst),
    ...section("Its variables", [facts.variables.join(" ")]),
    ...section("Its cache, which is safe to delete", [cache.folder]),
  ];
  return { facts, text: visibleLines(lines) };
}

/** One word is a line for bash, and several are a program and its arguments. */
export const lineOf = (words: readonly string[]): string =>
  words.length === 1 ? words.join() : words.map(shellQuoted).join(" ");

/** A command either shares our terminal, or has no input and sends its output to a function. */
export type Streams = "inherit" | ((output: string) => void);

/** Runs a line as a check. `code` is its exit code, or 1 if it succeeded but changed source files. */
export async function checkInSandbox(
  found: Sandbox,
  line: string,
  streams: Streams,
): Promise<{ code: number; exitCode: number; notes: string[]; hidden: readonly HiddenFile[] }> {
  const { workspace } = found.view;
  const start = (program: Program): Promise<number> => exitCodeOf(program, workspace, streams);
  const { ended: exitCode, dropped, hidden } = await found.run(["--norc", "-c", "--", line], start);
  const notes = [
    ...hiddenNotes(hidden, { workspace, hasWritten: () => false, failure: exitCode === 0 ? undefined : "" }),
    ...droppedNotes(dropped, workspace, "Run it outside the sandbox to keep them."),
  ];
  return { code: exitCode === 0 && dropped.some(failsCheck) ? 1 : exitCode, exitCode, notes, hidden };
}

export async function exitCodeOf({ file, args, env }: Program, cwd: string, streams: Streams): Promise<number> {
  const child = spawn(file, args, { cwd, env, stdio: streams === "inherit" ? streams : ["ignore", "pipe", "pipe"] });
  const outputs = [child.stdout, child.stderr].filter((stream) => stream !== null);
  if (streams !== "inherit") for (const stream of outputs) stream.setEncoding("utf8").on("data", streams);
  const closed = once(child, "close").catch(() => {});
  await once(child, "exit");
  // A server that the command has left running would keep the pipes open for ever.
  await Promise.race([closed, sleep(LAST_OUTPUT_MS, undefined, { ref: false })]);
  for (const stream of outputs) stream.destroy();
  return child.exitCode ?? (child.signalCode ? 128 + constants.signals[child.signalCode] : 1);
}
