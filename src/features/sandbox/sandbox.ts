import { constants } from "node:os";
import { execa } from "execa";
import { failsCheck } from "../../../tools/process/sandbox/dropped.ts";
import { droppedNotes, hiddenNotes } from "../../../tools/process/sandbox/notes.ts";
import type { Sandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { Warn } from "../../contract/event.ts";
import { shellQuoted } from "../../contract/shell-quoted.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { displayPath } from "../../workspace/identity.ts";

const MAX_LISTED = 20;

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
    cache,
  };
  const section = (title: string, items: readonly string[]): string[] => {
    const more = items.length > MAX_LISTED ? [`and ${items.length - MAX_LISTED} more; --output json lists all`] : [];
    return items.length > 0
      ? [`${title}:`, ...[...items.slice(0, MAX_LISTED), ...more].map((item) => `  ${item}`)]
      : [];
  };
  const isInProject = (path: string): boolean => !path.startsWith("/");
  const shown = hidden.map((path) => displayPath(view.root, path));
  const lines = [
    `The sandbox works here, with ${backEnd.name}. A command in it changes nothing, and reaches no network, socket or process.`,
    ...section("It sees the project", facts.project),
    ...section("The system", [view.system.join(" ")]),
    ...section("Your toolchains", view.toolchains),
    ...section("From sandbox.read", view.extra),
    ...section("It does not see the rest of your home folder, nor", [
      ...shown.filter(isInProject),
      ...shown.filter((it) => !isInProject(it)),
    ]),
    ...section("Its variables", [facts.variables.join(" ")]),
    ...section("Its cache, which is safe to delete", [cache]),
  ];
  return { facts, text: lines.map(visibleLine).join("\n") };
}

/** Returns the exit code. One word is run as a line for bash, and several as a program and its arguments. */
export async function runInSandbox(found: Sandbox, words: readonly string[], warn: Warn): Promise<number> {
  const line = words.length === 1 ? words.join() : words.map(shellQuoted).join(" ");
  const { workspace } = found.view;
  const { ended, dropped, hidden } = await found.run(["--norc", "-c", "--", line], async ({ file, args, env }) => {
    const { exitCode, signal } = await execa(file, args, {
      cwd: workspace,
      env,
      extendEnv: false,
      stdio: "inherit",
      reject: false,
    });
    return exitCode ?? (signal ? 128 + constants.signals[signal] : 1);
  });
  const notes = [
    ...hiddenNotes(hidden, { workspace, hasWritten: () => false, failure: ended === 0 ? undefined : "" }),
    ...droppedNotes(dropped, workspace, "Run it outside the sandbox to keep them."),
  ];
  for (const note of notes) warn(note);
  return ended === 0 && dropped.some(failsCheck) ? 1 : ended;
}
