import type { AgentCore } from "../../agent/agent.ts";
import { didYouMean } from "../../config/near-miss.ts";
import type { CommandScreen, SlashCommand } from "../../contract/agent.ts";
import type { BackgroundJob } from "../../contract/background-job.ts";
import { toolLabel } from "../../contract/call.ts";
import { EFFORTS } from "../../contract/model.ts";
import { keepStart } from "../../contract/text.ts";
import { capabilitiesOf } from "../../features/check/rules/request.ts";
import { factsOf, KNOWN_MODELS } from "../../model/models.ts";
import { rulesOf } from "../../policy/permissions.ts";
import { costText } from "../../terminal/print/reports.ts";
import { alignColumns } from "../../terminal/text/columns.ts";
import { section } from "../../terminal/text/format.ts";

type Run = (agent: AgentCore, argument: string, screen: CommandScreen) => string | Promise<string>;

const NOTHING = /^$/;
const NUMBER = /^\d+$/;
const ON_OR_OFF = /^(on|off)$/;
/** These need not wait for a turn to end. Stopping a job is safe too: the model is told at its next request. */
const ONLY_REPORT = ["tools", "jobs", "diff", "trace", "cost"];

/** The REPL's commands that act on the agent. Those that act on the screen are the REPL's own. */
export function slashCommands(agent: AgentCore): SlashCommand[] {
  const command = (usage: string, accepts: RegExp, description: string, run: Run): SlashCommand => {
    const [name = "", argument] = usage.split(/ (.*)/);
    const onlyReports = ONLY_REPORT.includes(name);
    return { name, argument, accepts, description, onlyReports, run: async (...given) => run(agent, ...given) };
  };
  return [
    command("tools", NOTHING, "List the tools on offer", listTools),
    command("model [id]", /^\w\S*$/, "Show or change the model", chooseModel),
    command("effort [level]", /^\S+$/, "Show or change how hard the model thinks", chooseEffort),
    command("fast [on|off]", ON_OR_OFF, "Switch fast mode, which costs twice as much", switchFast),
    command("parallel [on|off]", ON_OR_OFF, "Allow or forbid several calls in one reply", switchParallel),
    command(
      "rules [remove N]",
      /^(remove|rm|delete)\s+\S/,
      "List the rules, or remove one that you added when approving a call",
      listOrRemoveRules,
    ),
    command("jobs [stop N|all]", /^stop\s+([1-9]\d*|all)$/, "List the background jobs, or stop them", listOrStopJobs),
    command("clear", NOTHING, "Start a new conversation", clear),
    command("resume [id]", /^[\w-]+$/, "Go on with an earlier conversation", async (...given) =>
      (await import("./sessions.ts")).resumeInRepl(...given),
    ),
    command("diff [N]", NUMBER, "Show what this conversation has changed, or its turn N", async (...given) =>
      (await import("./changes.ts")).diffInRepl(...given),
    ),
    command(
      "undo [skip] [dry-run]",
      /^((--)?(skip|dry-run)(\s+|$))+$/,
      "Revert the file changes of this conversation's latest turn",
      async (...given) => (await import("./changes.ts")).undoInRepl(...given),
    ),
    command("rewind [N]", NUMBER, "Go back to an earlier prompt, with the files as they were", async (...given) =>
      (await import("./changes.ts")).rewindInRepl(...given),
    ),
    command("trace [all]", /^all$/, "Show the timeline of the latest turn, or of all", async (_, which) =>
      (await import("./sessions.ts")).traceInRepl(agent, which),
    ),
    command("cost", NOTHING, "Show tokens and cost", () => costText(agent.status().totals)),
    command("compact", NOTHING, "Replace the history with a summary", compact),
    command("trust", NOTHING, "Review this project's config, and trust it", async (...given) =>
      (await import("./trust.ts")).trustInRepl(...given),
    ),
  ];
}

function listTools({ runtime: { registry, settings } }: AgentCore): string {
  const rows = registry
    .tools()
    .map((tool) => [toolLabel({ ...tool, toolset: tool.toolset?.name }), tool.origin, tool.touches] as const);
  if (settings.options.web)
    rows.push(["web_search", "server", "nothing here"], ["web_fetch", "server", "nothing here"]);
  return alignColumns(rows).join("\n") || "No tools.";
}

function chooseModel(agent: AgentCore, model: string): string {
  const { choices, settings } = agent.runtime;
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
}

/** A model that we do not know may take any level. */
const effortsOf = (model: string): readonly string[] => capabilitiesOf(model)?.efforts ?? EFFORTS;

function chooseEffort(agent: AgentCore, argument: string): string {
  const { model, effort } = agent.runtime.choices();
  const levels = effortsOf(model);
  const known = levels.length > 0 ? `Levels: ${levels.join(", ")}, default.` : "This model has no effort levels.";
  if (!argument) return `The effort is ${effort ?? "the model's default"}. ${known}`;
  const wanted = argument.toLowerCase();
  const level = EFFORTS.find((level) => level === wanted && levels.includes(level));
  if (!level && wanted !== "default") throw new Error(`${model} does not take the effort ${argument}. ${known}`);
  agent.choose({ effort: level });
  return `The effort is now ${level ?? "the model's default"}.`;
}

function switchFast(agent: AgentCore, state: string): string {
  const fast = state ? state === "on" : !agent.runtime.choices().fast;
  agent.choose({ fast });
  return fast ? "Fast mode is on. Tokens cost twice as much, and the prompt cache starts anew." : "Fast mode is off.";
}

function switchParallel(agent: AgentCore, state: string): string {
  if (state) agent.choose({ parallel: state === "on" });
  return `Parallel calls are ${agent.runtime.choices().parallel ? "on" : "off"}.`;
}

function listOrRemoveRules(agent: AgentCore, argument: string): string {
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
  const given = (kind: "allow" | "deny"): string[] => rulesOf(permissions, kind).map(({ text }) => text);
  return [
    ...section("Saved for this workspace", saved.map(withNumber)),
    ...section("For this conversation", forConversation.map(withNumber)),
    ...section("Allowed by flags and config", given("allow")),
    ...section("Denied by flags and config", given("deny")),
    numbered.length > 0
      ? "/rules remove N takes one back."
      : "No rule is saved. To save one, press w when a call asks for approval.",
  ].join("\n");
}

async function listOrStopJobs({ jobs }: AgentCore, argument: string): Promise<string> {
  const [, which] = argument.split(/\s+/);
  if (!which) return jobs.all.map(describeJob).join("\n") || "No background jobs.";
  const chosen = which === "all" ? jobs.running : [jobs.get(Number(which))];
  await Promise.all(chosen.map(({ process }) => process.stop()));
  return chosen.map(describeJob).join("\n") || "No job is running.";
}

function describeJob({ id, process: { command, ending, lastLine } }: BackgroundJob): string {
  const title = `Job ${id} ${ending?.how ?? "is running"}: ${keepStart(command.replace(/\s+/g, " "), 200)}`;
  return lastLine ? `${title}\n  ${keepStart(lastLine, 200)}` : title;
}

async function clear(agent: AgentCore): Promise<string> {
  const { id, stored, history } = agent.session;
  const stopped = agent.jobs.running.map((job) => ` Job ${job.id} was stopped.`).join("");
  await agent.jobs.stopAll();
  agent.clear();
  return `New conversation.${stopped}${stored && history.messages.length > 0 ? ` The last one goes on with --resume ${id}` : ""}`;
}

async function compact(agent: AgentCore): Promise<string> {
  if (await agent.compact()) return "The model now has a summary. The journal keeps everything.";
  return "There is nothing to summarise yet.";
}
