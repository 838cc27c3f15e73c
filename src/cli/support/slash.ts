import type { AgentCore } from "../../agent/agent.ts";
import { didYouMean } from "../../config/near-miss.ts";
import type { CommandScreen, SlashCommand } from "../../contract/agent.ts";
import type { BackgroundJob } from "../../contract/background-job.ts";
import { toolLabel } from "../../contract/call.ts";
import { warnVia } from "../../contract/event.ts";
import { EFFORTS } from "../../contract/model.ts";
import type { SessionSummary } from "../../contract/reports.ts";
import { keepStart } from "../../contract/text.ts";
import { capabilitiesOf } from "../../features/check/rules/request.ts";
import { factsOf, KNOWN_MODELS } from "../../model/models.ts";
import { rulesOf } from "../../policy/permissions.ts";
import { settleInterruptedCommands } from "../../session/interrupted-commands.ts";
import { listResumable, readTimeline, summaryOf } from "../../session/store.ts";
import { costText, sessionsText } from "../../terminal/print/reports.ts";
import { alignColumns } from "../../terminal/text/columns.ts";
import { clockTime, formatCount } from "../../terminal/text/format.ts";
import { changeCommands } from "./change-commands.ts";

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
        const trace = traceOf(id, readTimeline(stored));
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

/** `/jobs` lists the conversation's background jobs, and `/jobs stop` ends them. */
function jobsCommand(agent: AgentCore): SlashCommand {
  return {
    name: "jobs",
    argument: "[stop N|all]",
    accepts: /^stop\s+([1-9]\d*|all)$/,
    description: "List the background jobs, or stop them",
    // Stopping a job is safe in mid-turn too: the model is told at its next request.
    onlyReports: true,
    async run(argument) {
      const { jobs } = agent;
      const [, which] = argument.split(/\s+/);
      if (!which) return jobs.all.map(describeJob).join("\n") || "No background jobs.";
      const chosen = which === "all" ? jobs.running : [jobs.get(Number(which))];
      await Promise.all(chosen.map(({ process }) => process.stop()));
      return chosen.map(describeJob).join("\n") || "No job is running.";
    },
  };
}

function describeJob({ id, process: { command, ending, lastLine } }: BackgroundJob): string {
  const title = `Job ${id} ${ending?.how ?? "is running"}: ${keepStart(command.replace(/\s+/g, " "), 200)}`;
  return lastLine ? `${title}\n  ${keepStart(lastLine, 200)}` : title;
}

/** `/rules` lists the rules in force, and takes back those that were added at the gate. */
function rulesCommand(agent: AgentCore): SlashCommand {
  return {
    name: "rules",
    argument: "[remove N]",
    accepts: /^(remove|rm|delete)\s+\S/,
    description: "List the rules, or remove one that you added when approving a call",
    async run(argument) {
      const { policy } = agent.dispatcher;
      const { saved, forConversation } = policy.gateRules;
      const numbered = [...saved, ...forConversation];
      if (argument) {
        const wanted = argument.replace(/^\S+\s+/, "");
        const rules =
          wanted === "all" ? numbered : numbered.filter((rule, index) => [rule, `${index + 1}`].includes(wanted));
        if (rules.length === 0)
          throw new Error(`There is no rule ${wanted} to remove. /rules lists them with their numbers.`);
        for (const rule of rules) policy.forget(rule);
        return `Removed ${rules.join(", ")}.`;
      }
      const { permissions } = agent.runtime.settings;
      const withNumber = (rule: string): string => `${numbered.indexOf(rule) + 1}. ${rule}`;
      const section = (title: string, lines: readonly string[]): string[] =>
        lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];
      const lines = [
        ...section("Saved for this workspace:", saved.map(withNumber)),
        ...section("For this conversation:", forConversation.map(withNumber)),
        ...section("Allowed by flags and config:", rulesOf(permissions, "allow")),
        ...section("Denied by flags and config:", rulesOf(permissions, "deny")),
      ];
      const hint =
        numbered.length > 0
          ? "/rules remove N takes one back."
          : "No rule is saved. To save one, press w when a call asks for approval.";
      return [...lines, hint].join("\n");
    },
  };
}

/** Each row costs reading a journal. Older conversations can still be resumed by their id. */
const MAX_LISTED = 50;

/** `/resume` moves on to a saved conversation of this workspace. */
function resumeCommand(agent: AgentCore): SlashCommand {
  return {
    name: "resume",
    argument: "[id]",
    accepts: /^[\w-]+$/,
    description: "Go on with an earlier conversation",
    async run(id, screen) {
      if (!agent.session.stored) throw new Error("With --no-save no conversation can be resumed.");
      await settleInterruptedCommands(agent.status().root, warnVia(agent.events.emit));
      return id ? resume(agent, id) : pickAndResume(agent, screen);
    },
  };
}

async function pickAndResume(agent: AgentCore, { pick }: CommandScreen): Promise<string> {
  const others = [...listResumable(agent.status().root)].filter(({ id }) => id !== agent.session.id);
  const summaries = others.slice(0, MAX_LISTED).map(summaryOf);
  if (summaries.length === 0) return "This workspace has no other saved conversation.";
  if (!pick) return `${sessionsText(summaries, false)}\nTo go on with one: /resume ID`;
  const title = others.length > MAX_LISTED ? `Resume one of the latest ${MAX_LISTED}` : "Resume a conversation";
  const index = await pick(title, summaries.map(rowOf));
  const chosen = index === undefined ? undefined : summaries[index];
  return chosen ? resume(agent, chosen.id) : "";
}

function resume(agent: AgentCore, id: string): string {
  const { jobs } = agent;
  const stopped = jobs.running.map((job) => ` Job ${job.id} was stopped.`).join("");
  agent.resume(id);
  return jobs === agent.jobs ? "You are already in that conversation." : `Resumed ${agent.session.id}.${stopped}`;
}

function rowOf({ updated, title = "", turns = 0, error }: SessionSummary): string {
  return `${clockTime(updated).slice(0, 16)}  ${error ?? `${formatCount(turns, "turn").padEnd(8)}  ${title.replace(/\s+/g, " ")}`}`;
}
