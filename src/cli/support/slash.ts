import type { AgentCore } from "../../agent/agent.ts";
import { didYouMean } from "../../config/near-miss.ts";
import type { SlashCommand } from "../../contract/agent.ts";
import { toolLabel } from "../../contract/call.ts";
import { EFFORTS } from "../../contract/model.ts";
import { capabilitiesOf } from "../../features/check/rules/request.ts";
import { factsOf, KNOWN_MODELS } from "../../model/models.ts";
import { readStored } from "../../session/store.ts";
import { costText } from "../../terminal/print/reports.ts";
import { alignColumns } from "../../terminal/text/columns.ts";
import { changeCommands } from "./change-commands.ts";
import { jobsCommand } from "./jobs-command.ts";
import { resumeCommand } from "./resume-command.ts";
import { rulesCommand } from "./rules-command.ts";

/** The REPL's commands that act on the agent. Those that act on the screen are the REPL's own. */
export function slashCommands(agent: AgentCore): SlashCommand[] {
  const { settings, registry, choices } = agent.runtime;
  return [
    {
      name: "tools",
      description: "List the tools on offer",
      onlyReports: true,
      async run() {
        const rows = registry
          .tools()
          .map((tool) => [toolLabel({ ...tool, toolset: tool.toolset?.name }), tool.origin, tool.touches] as const);
        if (settings.options.web)
          rows.push(["web_search", "server", "nothing here"], ["web_fetch", "server", "nothing here"]);
        return alignColumns(rows).join("\n") || "No tools.";
      },
    },
    {
      name: "model",
      argument: "[id]",
      accepts: /^\w\S*$/,
      description: "Show or change the model",
      async run(model) {
        if (!model) return `The model is ${choices().model}. Known: ${KNOWN_MODELS.join(", ")}.`;
        const { effort, fast } = choices();
        const losesFast = fast && !factsOf(model).fast;
        const keepsEffort = effort === undefined || effortsOf(model).includes(effort);
        agent.choose({ model, effort: keepsEffort ? effort : undefined, fast: fast && !losesFast });
        const isPriced = factsOf(model, settings.config.prices).price !== undefined;
        return [
          `The model is now ${model}.`,
          keepsEffort ? "" : ` It does not take the effort ${effort}, so it uses its default.`,
          losesFast ? " It has no fast mode, so that is off." : "",
          isPriced ? "" : ` Its price is unknown.${didYouMean(model, KNOWN_MODELS)}`,
        ].join("");
      },
    },
    {
      name: "effort",
      argument: "[level]",
      accepts: /^\S+$/,
      description: "Show or change how hard the model thinks",
      async run(argument) {
        const { model, effort } = choices();
        const levels = effortsOf(model);
        const known = levels.length > 0 ? `Levels: ${levels.join(", ")}, default.` : "This model has no effort levels.";
        if (!argument) return `The effort is ${effort ?? "the model's default"}. ${known}`;
        const wanted = argument.toLowerCase();
        const level = EFFORTS.find((level) => level === wanted && levels.includes(level));
        if (!level && wanted !== "default") throw new Error(`${model} does not take the effort ${argument}. ${known}`);
        agent.choose({ effort: level });
        return `The effort is now ${level ?? "the model's default"}.`;
      },
    },
    {
      name: "fast",
      argument: "[on|off]",
      accepts: /^(on|off)$/,
      description: "Switch fast mode, which costs twice as much",
      async run(state) {
        agent.choose({ fast: state ? state === "on" : !choices().fast });
        return choices().fast
          ? "Fast mode is on. Tokens cost twice as much, and the prompt cache starts anew."
          : "Fast mode is off.";
      },
    },
    {
      name: "parallel",
      argument: "[on|off]",
      accepts: /^(on|off)$/,
      description: "Allow or forbid several calls in one reply",
      async run(state) {
        if (state) agent.choose({ parallel: state === "on" });
        return `Parallel calls are ${choices().parallel ? "on" : "off"}.`;
      },
    },
    rulesCommand(agent),
    jobsCommand(agent),
    {
      name: "clear",
      description: "Start a new conversation",
      async run() {
        const { id, stored, history } = agent.session;
        const stopped = agent.jobs.running.map((job) => ` Job ${job.id} was stopped.`).join("");
        await agent.jobs.stopAll();
        agent.clear();
        return `New conversation.${stopped}${stored && history.messages.length > 0 ? ` The last one goes on with --resume ${id}` : ""}`;
      },
    },
    resumeCommand(agent),
    ...changeCommands(agent),
    {
      name: "trace",
      argument: "[all]",
      accepts: /^all$/,
      description: "Show the timeline of the latest turn, or of all",
      onlyReports: true,
      async run(which) {
        const { id, stored, history } = agent.session;
        if (!stored) throw new Error("With --no-save there is nothing to trace.");
        if (history.messages.length === 0) return "Nothing has happened yet.";
        const [{ traceOf }, { traceText }] = await Promise.all([
          import("../../session/trace.ts"),
          import("../../terminal/print/trace.ts"),
        ]);
        const trace = traceOf(id, readStored(stored).entries);
        return traceText(trace, process.stdout.columns - 4, which === "all" ? 1 : trace.turns.length);
      },
    },
    {
      name: "cost",
      description: "Show tokens and cost",
      onlyReports: true,
      run: async () => costText(agent.status().totals),
    },
    {
      name: "compact",
      description: "Replace the history with a summary",
      run: async () =>
        (await agent.compact())
          ? "The model now has a summary. The journal keeps everything."
          : "There is nothing to summarise yet.",
    },
  ];
}

/** A model that we do not know may take any level. */
const effortsOf = (model: string): readonly string[] => capabilitiesOf(model)?.efforts ?? EFFORTS;
