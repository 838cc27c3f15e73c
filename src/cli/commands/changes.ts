import { existsSync } from "node:fs";
import type { AgentCore } from "../../agent/agent.ts";
import type { CommandScreen } from "../../contract/agent.ts";
import type { UndoReport } from "../../contract/reports.ts";
import { keepStart } from "../../contract/text.ts";
import { changeReport, recordedChanges } from "../../session/change-report.ts";
import { savedChanges } from "../../session/saved-changes.ts";
import { chosenStored, headerOf, warnOfUnreadable } from "../../session/store.ts";
import type { PastPrompt } from "../../session/timeline.ts";
import { undo as undoLatest } from "../../session/undo.ts";
import { actionLines, undoConcern, undoText } from "../../terminal/print/reports.ts";
import { clockTime } from "../../terminal/text/format.ts";
import { visible, visibleLine } from "../../terminal/text/visible.ts";
import { gitPatch } from "../../workspace/git-patch.ts";
import { displayPath, isWithin } from "../../workspace/identity.ts";
import { projectRoot, rootOf } from "../../workspace/project.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { agrees, printWarning, report } from "../support/output.ts";

/** Prints a conversation's net change as a patch. Whatever is not part of the patch goes to stderr. */
export async function diff(id: string | undefined, flags: Flags & { turn?: number }): Promise<void> {
  const here = rootOf(flags.cwd);
  const stored = chosenStored(id, here, printWarning);
  const own = id === undefined ? here : headerOf(stored).root;
  // A workspace that is gone is taken to have moved here.
  const root = typeof own === "string" && existsSync(own) ? own : here;
  const { changes, remarks } = await recordedChanges(stored, root, flags.turn);
  // In a folder below the top of a repository, git takes a patch's paths from the top, and skips others in silence.
  const top = projectRoot(root);
  for (const change of changes) {
    const path = displayPath(root, change.path);
    const isInside = [change.path, change.from ?? change.path].every((it) => isWithin(top, it));
    const patch = isInside ? await gitPatch(change, top) : undefined;
    const why = isInside ? "no copy of one of its versions is kept" : "it is outside the project";
    if (!patch) complain(`The patch leaves out ${path}, because ${why}.`, EXIT.failure);
    else if (process.stdout.isTTY) process.stdout.write(visible(patch.toString()));
    else await new Promise((resolve) => process.stdout.write(patch, resolve));
    if (change.isMixed) printWarning(`The patch of ${path} includes changes by someone else.`);
  }
  for (const remark of remarks) printWarning(remark);
}

export async function diffInRepl(agent: AgentCore, turn: string, screen: CommandScreen): Promise<string> {
  const { stored } = agent.session;
  if (!stored) throw new Error("With --no-save no changes are recorded. /show N has the diff of one call.");
  const changes = await changeReport(stored, agent.status().root, turn ? Number(turn) : undefined);
  if (changes.files.length === 0) return changes.remarks.join("\n");
  screen.showChanges(changes);
  return "";
}

const HOW_TO_SKIP = "parallel-agent undo --skip";

export async function undo(flags: Flags & { dryRun?: boolean; skip?: boolean }): Promise<void> {
  const canAsk = process.stdin.isTTY && process.stderr.isTTY;
  warnOfUnreadable(printWarning);
  const undone = await undoLatest(rootOf(flags.cwd), { ...flags, confirm: canAsk ? confirm : undefined });
  // A user who declined has just seen the list, so it is not printed again.
  if (undone?.outcome !== "declined" || flags.output === "json")
    report(flags, undone ?? { files: [], not_reverted: [] }, () =>
      undoText(undone, { howToSkip: flags.skip ? undefined : HOW_TO_SKIP }),
    );

  const howToKeep = keepingAdvice(undone, HOW_TO_SKIP);
  if (undone?.outcome === "refused") {
    const why = `this undo ${undoConcern(undone)}, and nobody can be asked`;
    complain(`Nothing was reverted, because ${why}. Pass --yes to go ahead.${howToKeep}`, EXIT.denied);
  } else if (undone?.outcome === "declined")
    complain(`You declined, so nothing was reverted.${howToKeep}`, EXIT.failure);
  else if (undone?.outcome === "done" && (undone.unsaved || undone.files.some(({ status }) => status === "left")))
    process.exitCode = EXIT.failure;
}

function confirm(preview: UndoReport): Promise<boolean> {
  process.stderr.write(`${undoText(preview)}\n`);
  const commits = hasCommitted(preview) ? " The commits stay; only the files change." : "";
  return agrees(`This undo ${undoConcern(preview)}.${commits} Go ahead? [y/N] `);
}

const hasCommitted = ({ files }: UndoReport): boolean => files.some(({ committed }) => committed);

const keepingAdvice = (undone: UndoReport | undefined, howToSkip: string): string =>
  undone && hasCommitted(undone) ? ` To keep what is committed and reach older turns: ${howToSkip}` : "";

export async function undoInRepl(agent: AgentCore, argument: string, screen: CommandScreen): Promise<string> {
  const { session } = agent;
  const [skip, dryRun] = [argument.includes("skip"), argument.includes("dry-run")];
  if (!session.stored) throw new Error("With --no-save no changes are recorded, so none can be undone.");
  // This asks even under --yes, which is consent to the model's calls and not to this.
  const confirm = (preview: UndoReport): Promise<boolean> =>
    askInRepl(`Undo turn ${preview.turn}?`, preview, agent, screen);
  const undone = await undoLatest(agent.status().root, { open: session, skip, dryRun, confirm });
  if (!undone) return "Nothing to undo in this conversation. `parallel-agent undo` reaches the others.";
  if (undone.outcome === "declined") return `Nothing was reverted.${keepingAdvice(undone, "/undo skip")}`;
  return undoText(undone, { howToSkip: skip ? undefined : "/undo skip", openId: session.id });
}

function askInRepl(
  title: string,
  preview: UndoReport,
  { session }: AgentCore,
  screen: CommandScreen,
): Promise<boolean> {
  const [text, concern] = [undoText(preview, { openId: session.id }), undoConcern(preview)];
  return screen.confirm({ title, text, concern: concern && `This ${concern}.` });
}

export async function rewindInRepl(agent: AgentCore, turn: string, screen: CommandScreen): Promise<string> {
  if (!agent.session.stored) throw new Error("With --no-save there is no record to rewind.");
  const prompts = agent.prompts().toReversed();
  if (prompts.length === 0) return "There is no earlier prompt to go back to.";
  const digits = String(prompts[0]?.turn).length;
  const rows = prompts.map(({ turn, at, text }) => {
    const time = clockTime(at).slice(5, 16);
    return `${String(turn).padStart(digits)}  ${time}  ${keepStart(text.replace(/\s+/g, " "), 200)}`;
  });
  if (!turn && !screen.pick) return [...rows, "To go back to one: /rewind N"].join("\n");
  const chosen = turn
    ? prompts.find((prompt) => prompt.turn === Number(turn))
    : prompts[(await screen.pick?.("Go back to before a prompt", rows)) ?? -1];
  if (!chosen && turn) throw new Error(`Turn ${turn} is not one of the prompts that led here. /rewind lists them.`);
  return chosen ? rewindTo(agent, chosen, screen) : "";
}

const NOT_REWOUND = "Nothing was rewound.";

/** Several turns' work may be at stake, and an undo cannot be undone. So it asks whenever a file would change. */
async function rewindTo(agent: AgentCore, { turn, text }: PastPrompt, screen: CommandScreen): Promise<string> {
  const { session, runtime } = agent;
  const { root } = runtime.settings;
  const ask = (preview: UndoReport): Promise<boolean> =>
    askInRepl(`Rewind to before turn ${turn}?`, preview, agent, screen);
  const preview = await undoLatest(root, { open: session, fromTurn: turn, dryRun: true });
  if (preview && !(await ask(preview))) return NOT_REWOUND;
  // Something may have been committed while the user was deciding.
  const confirm = async (latest: UndoReport): Promise<boolean> =>
    (preview !== undefined && undoText(latest) === undoText(preview)) || ask(latest);
  const undone = preview && (await undoLatest(root, { open: session, fromTurn: turn, confirm }));
  if (undone && undone.outcome !== "done") return NOT_REWOUND;

  const actions = undone || !session.stored ? [] : savedChanges(session.stored, root).otherActions;
  const { stoppedJobs } = await agent.rewind(turn);
  screen.setDraft(text);
  const lasting = actionLines(actions.flatMap((it) => (it.turn >= turn ? it.call : []))).map(visibleLine);
  return [
    ...(undone ? [undoText(undone, { openId: session.id })] : lasting),
    ...stoppedJobs.map((job) => `Job ${job} was stopped.`),
    `Rewound to before turn ${turn}. Its prompt is in the draft.`,
  ].join("\n");
}
