import type { AgentCore } from "../../agent/agent.ts";
import type { CommandScreen } from "../../contract/agent.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { warnVia } from "../../contract/event.ts";
import { toJson } from "../../contract/json.ts";
import { markdownOf } from "../../features/export/markdown.ts";
import { JournalReader } from "../../session/format.ts";
import {
  chosenStored,
  deleteStored,
  findStored,
  listResumable,
  listStored,
  readTimeline,
  summaryOf,
  warnOfUnreadable,
} from "../../session/store.ts";
import { requestAsSent, traceOf } from "../../session/trace.ts";
import { sessionsText } from "../../terminal/print/reports.ts";
import { callText, traceText } from "../../terminal/print/trace.ts";
import { clockTime, formatCount } from "../../terminal/text/format.ts";
import { rootOf } from "../../workspace/project.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { print, printWarning, report } from "../support/output.ts";

type SessionsFlags = Flags & { all?: boolean; olderThan?: number };
type TraceFlags = Flags & { request?: number | "last"; call?: number; task?: number };

const DAY_MS = 86_400_000;
/** Each row of `/resume` costs reading a journal. Older conversations can still be resumed by their id. */
const MAX_LISTED = 50;

export function list(flags: SessionsFlags): void {
  warnOfUnreadable(printWarning);
  const sessions = inScope(flags).map(summaryOf);
  report(flags, sessions, () => sessionsText(sessions, flags.all ?? false));
}

export function remove(ids: readonly string[], flags: SessionsFlags): void {
  const { olderThan } = flags;
  if (ids.length > 0 === (olderThan !== undefined))
    throw new UsageError("Name the conversations to delete, or pass --older-than DAYS.");
  if (olderThan !== undefined) warnOfUnreadable(printWarning);
  const doomed =
    olderThan === undefined
      ? ids.map(findStored)
      : inScope(flags).filter(({ updated }) => Date.now() - updated > olderThan * DAY_MS);
  const deleted: string[] = [];
  for (const stored of doomed) {
    try {
      if (!deleted.includes(stored.id)) deleteStored(stored);
      deleted.push(stored.id);
    } catch (error) {
      complain(messageOf(error), EXIT.usage);
    }
  }
  report(flags, { deleted }, () => `Deleted ${formatCount(deleted.length, "conversation")}.`);
}

const inScope = ({ all, cwd }: SessionsFlags) => [...listStored(all ? undefined : rootOf(cwd))];

export function exportSession(id: string | undefined, { cwd }: Flags): void {
  const stored = chosenStored(id, rootOf(cwd), printWarning);
  process.stdout.write(markdownOf(stored.id, readTimeline(stored)));
}

export function trace(id: string | undefined, flags: TraceFlags): void {
  const stored = chosenStored(id, rootOf(flags.cwd), printWarning);
  const whole = readTimeline(stored, { keepsText: flags.request === undefined });
  const task = flags.task === undefined ? undefined : whole.tasks[flags.task - 1];
  const timeline = flags.task === undefined ? whole : task?.timeline;
  if (!timeline) throw new UsageError(`There is no task ${flags.task}. \`parallel-agent trace\` shows their numbers.`);
  if (flags.request !== undefined) {
    const body = requestAsSent(new JournalReader(stored.journal), flags.request, task?.task.id);
    print(toJson(body, process.stdout.isTTY ? 2 : undefined));
    return;
  }
  const traced = traceOf(stored.id, timeline);
  const call = traced.requests.flatMap(({ calls }) => calls).find(({ number }) => number === flags.call);
  if (flags.call === undefined) report(flags, traced, () => traceText(traced, process.stdout.columns ?? 120));
  else if (call) report(flags, call, () => callText(call));
  else throw new UsageError(`There is no call ${flags.call}. \`parallel-agent trace\` shows their numbers.`);
}

export function traceInRepl({ session: { id, stored, history } }: AgentCore, which: string): string {
  if (!stored) throw new Error("With --no-save there is nothing to trace.");
  if (history.messages.length === 0) return "Nothing has happened yet.";
  const trace = traceOf(id, readTimeline(stored));
  return traceText(trace, process.stdout.columns - 4, which === "all" ? 1 : trace.turns.length);
}

export async function resumeInRepl(agent: AgentCore, id: string, { pick }: CommandScreen): Promise<string> {
  if (!agent.session.stored) throw new Error("With --no-save no conversation can be resumed.");
  // The other commands of this file only read, and start faster without the code that changes files.
  const { settleInterruptedCommands } = await import("../../session/interrupted-commands.ts");
  await settleInterruptedCommands(agent.status().root, warnVia(agent.events.emit));
  if (id) return resume(agent, id);

  const others = [...listResumable(agent.status().root)].filter(({ id }) => id !== agent.session.id);
  const summaries = others.slice(0, MAX_LISTED).map(summaryOf);
  if (summaries.length === 0) return "This workspace has no other saved conversation.";
  if (!pick) return `${sessionsText(summaries, false)}\nTo go on with one: /resume ID`;
  const title = others.length > MAX_LISTED ? `Resume one of the latest ${MAX_LISTED}` : "Resume a conversation";
  const rows = summaries.map(({ updated, title = "", turns = 0, error }) => {
    const about = error ?? `${formatCount(turns, "turn").padEnd(8)}  ${title.replace(/\s+/g, " ")}`;
    return `${clockTime(updated).slice(0, 16)}  ${about}`;
  });
  const chosen = summaries[(await pick(title, rows)) ?? -1];
  return chosen ? resume(agent, chosen.id) : "";
}

function resume(agent: AgentCore, id: string): string {
  const { jobs } = agent;
  const stopped = jobs.running.map((job) => ` Job ${job.id} was stopped.`).join("");
  agent.resume(id);
  return jobs === agent.jobs ? "You are already in that conversation." : `Resumed ${agent.session.id}.${stopped}`;
}
