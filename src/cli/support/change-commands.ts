import type { AgentCore } from "../../agent/agent.ts";
import type { CommandScreen, Confirmation, SlashCommand } from "../../contract/agent.ts";
import type { UndoReport } from "../../contract/reports.ts";
import { keepStart } from "../../contract/text.ts";
import type { PastPrompt } from "../../session/rewind.ts";
import { actionLines, undoConcern, undoText } from "../../terminal/print/reports.ts";
import { clockTime } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";

const NOT_REWOUND = "Nothing was rewound.";

/** The REPL's commands that show what a conversation has changed, and that take it back. */
export function changeCommands(agent: AgentCore): SlashCommand[] {
  const { root } = agent.runtime.settings;
  return [
    {
      name: "diff",
      argument: "[N]",
      accepts: /^\d+$/,
      description: "Show what this conversation has changed, or its turn N",
      onlyReports: true,
      async run(turn, screen) {
        const { stored } = agent.session;
        if (!stored) throw new Error("With --no-save no changes are recorded. /show N has the diff of one call.");
        const { changeReport } = await import("../../session/change-report.ts");
        const report = await changeReport(stored, root, turn ? Number(turn) : undefined);
        if (report.files.length === 0) return report.remarks.join("\n");
        screen.showChanges(report);
        return "";
      },
    },
    {
      name: "undo",
      argument: "[skip] [dry-run]",
      accepts: /^((--)?(skip|dry-run)(\s+|$))+$/,
      description: "Revert the file changes of this conversation's latest turn",
      async run(argument, screen) {
        const [skip, dryRun] = [argument.includes("skip"), argument.includes("dry-run")];
        if (!agent.session.stored) throw new Error("With --no-save no changes are recorded, so none can be undone.");
        const { undo } = await import("../../session/undo.ts");
        // This asks even under --yes, which is consent to the model's calls and not to this.
        const confirm = (preview: UndoReport): Promise<boolean> =>
          screen.confirm(question(`Undo turn ${preview.turn}?`, preview, agent));
        const report = await undo(root, { open: agent.session, skip, dryRun, confirm });
        if (!report) return "Nothing to undo in this conversation. `parallel-agent undo` reaches the others.";
        if (report.outcome === "declined") {
          const isCommitted = report.files.some(({ committed }) => committed);
          return `Nothing was reverted.${isCommitted ? " To keep what is committed and reach older turns: /undo skip" : ""}`;
        }
        return undoText(report, { howToSkip: skip ? undefined : "/undo skip", openId: agent.session.id });
      },
    },
    {
      name: "rewind",
      argument: "[N]",
      accepts: /^\d+$/,
      description: "Go back to an earlier prompt, with the files as they were",
      run: (turn, screen) => pickAndRewind(agent, turn, screen),
    },
  ];
}

function question(title: string, preview: UndoReport, { session }: AgentCore): Confirmation {
  const concern = undoConcern(preview);
  return { title, text: undoText(preview, { openId: session.id }), concern: concern && `This ${concern}.` };
}

async function pickAndRewind(agent: AgentCore, turn: string, screen: CommandScreen): Promise<string> {
  if (!agent.session.stored) throw new Error("With --no-save there is no record to rewind.");
  const prompts = agent.prompts().toReversed();
  if (prompts.length === 0) return "There is no earlier prompt to go back to.";
  const digits = String(prompts[0]?.turn).length;
  const rows = prompts.map(({ turn, at, text }) => {
    const time = clockTime(new Date(at).toISOString()).slice(5, 16);
    return `${String(turn).padStart(digits)}  ${time}  ${keepStart(text.replace(/\s+/g, " "), 200)}`;
  });
  if (!turn && !screen.pick) return [...rows, "To go back to one: /rewind N"].join("\n");
  const chosen = turn
    ? prompts.find((prompt) => prompt.turn === Number(turn))
    : prompts[(await screen.pick?.("Go back to before a prompt", rows)) ?? -1];
  if (!chosen && turn) throw new Error(`Turn ${turn} is not one of the prompts that led here. /rewind lists them.`);
  return chosen ? rewindTo(agent, chosen, screen) : "";
}

/** Several turns' work may be at stake, and an undo cannot be undone. So it asks whenever a file would change. */
async function rewindTo(agent: AgentCore, { turn, text }: PastPrompt, screen: CommandScreen): Promise<string> {
  const { undo } = await import("../../session/undo.ts");
  const { session, runtime } = agent;
  const { root } = runtime.settings;
  const ask = (preview: UndoReport): Promise<boolean> =>
    screen.confirm(question(`Rewind to before turn ${turn}?`, preview, agent));
  const preview = await undo(root, { open: session, fromTurn: turn, dryRun: true });
  if (preview && !(await ask(preview))) return NOT_REWOUND;
  // Something may have been committed while the user was deciding.
  const confirm = async (latest: UndoReport): Promise<boolean> =>
    (preview !== undefined && undoText(latest) === undoText(preview)) || ask(latest);
  const report = preview && (await undo(root, { open: session, fromTurn: turn, confirm }));
  if (report && report.outcome !== "done") return NOT_REWOUND;

  const { savedChanges } = await import("../../session/saved-changes.ts");
  const actions = report || !session.stored ? [] : savedChanges(session.stored, root).otherActions;
  const { stoppedJobs } = await agent.rewind(turn);
  screen.setDraft(text);
  const lasting = actionLines(actions.flatMap((it) => (it.turn >= turn ? it.call : []))).map(visibleLine);
  return [
    ...(report ? [undoText(report, { openId: session.id })] : lasting),
    ...stoppedJobs.map((job) => `Job ${job} was stopped.`),
    `Rewound to before turn ${turn}. Its prompt is in the draft.`,
  ].join("\n");
}
