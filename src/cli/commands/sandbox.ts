import { constants } from "node:os";
import { execa } from "execa";
import { droppedNotes } from "../../../tools/built-in/shell/notes.ts";
import { shellQuoted } from "../../../tools/process/quiet-git.ts";
import { openSandbox, type Sandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { SandboxUnavailable } from "../../../tools/process/sandbox/types.ts";
import { loadSettings, sandboxOptionsOf } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import { visible, visibleLine } from "../../terminal/text/visible.ts";
import { displayPath } from "../../workspace/identity.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { EXIT } from "../support/exit.ts";
import type { SandboxFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

const MAX_LISTED = 20;

export async function sandbox(words: readonly string[], flags: SandboxFlags): Promise<void> {
  const options = sandboxOptionsOf(await loadSettings(optionsFrom(flags), printWarning));
  const found = await openSandbox(options);
  if ("reason" in found) return refuse(found, words.length > 0, flags);
  try {
    await (words.length > 0 ? runInside(found, words) : describe(found, flags));
  } finally {
    found.close();
  }
}

function refuse({ reason, remedy }: SandboxUnavailable, wantsCommand: boolean, flags: SandboxFlags): void {
  const text = [`There is no sandbox here, because ${reason}.`, remedy].filter(Boolean).join("\n");
  if (wantsCommand) throw new UsageError(text);
  report(flags, { works: false, reason, remedy }, () => visible(text));
  process.exitCode = EXIT.failure;
}

async function describe(found: Sandbox, flags: SandboxFlags): Promise<void> {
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
  report(flags, facts, () =>
    [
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
    ]
      .map(visibleLine)
      .join("\n"),
  );
}

/** One word is a line for bash. Several are a program and its arguments, each of which stays as it is. */
async function runInside(found: Sandbox, words: readonly string[]): Promise<void> {
  const line = words.length === 1 ? words.join() : words.map(shellQuoted).join(" ");
  const { workspace } = found.view;
  const { ended, dropped } = await found.run(["--norc", "-c", "--", line], async ({ file, args, env }) => {
    const { exitCode, signal } = await execa(file, args, {
      cwd: workspace,
      env,
      extendEnv: false,
      stdio: "inherit",
      reject: false,
    });
    return exitCode ?? (signal ? 128 + constants.signals[signal] : EXIT.failure);
  });
  for (const note of droppedNotes(dropped, workspace, "Run it outside the sandbox to keep them."))
    process.stderr.write(`${visibleLine(note)}\n`);
  process.exitCode = ended === 0 && dropped.files.length > 0 ? EXIT.failure : ended;
}
