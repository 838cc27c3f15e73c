import type { AgentCore } from "../../agent/agent.ts";
import type { SlashCommand } from "../../contract/agent.ts";
import type { UndoReport } from "../../contract/reports.ts";
import { undoConcern, undoText } from "../../terminal/print/reports.ts";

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
          screen.confirm({
            title: `Undo turn ${preview.turn}?`,
            text: undoText(preview),
            concern: undoConcern(preview),
          });
        const report = await undo(root, { open: agent.session, skip, dryRun, confirm });
        if (!report) return "Nothing to undo in this conversation. `parallel-agent undo` reaches the others.";
        if (report.outcome === "declined") {
          const isCommitted = report.files.some(({ committed }) => committed);
          return `Nothing was reverted.${isCommitted ? " To keep what is committed and reach older turns: /undo skip" : ""}`;
        }
        return undoText(report, skip ? undefined : "/undo skip");
      },
    },
  ];
}
