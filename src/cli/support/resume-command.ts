import type { AgentCore } from "../../agent/agent.ts";
import type { CommandScreen, SlashCommand } from "../../contract/agent.ts";
import { warnVia } from "../../contract/event.ts";
import type { SessionSummary } from "../../contract/reports.ts";
import { settleInterruptedCommands } from "../../session/interrupted-commands.ts";
import { listResumable } from "../../session/store.ts";
import { sessionsText } from "../../terminal/print/reports.ts";
import { clockTime, formatCount } from "../../terminal/text/format.ts";

/** Each row costs reading a journal. Older conversations can still be resumed by their id. */
const MAX_LISTED = 50;

/** `/resume` moves on to a saved conversation of this workspace. */
export function resumeCommand(agent: AgentCore): SlashCommand {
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
  const { summaryOf } = await import("../../session/summary.ts");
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
