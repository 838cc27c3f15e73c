import type { Agent } from "../../contract/agent.ts";
import { formatCount } from "../text/format.ts";
import { span } from "../text/line.ts";
import { bannerLines } from "../view/help.ts";
import type { Display } from "./display.ts";

const RESUMED_MESSAGES = 20;

/** Starts the screen on the agent's present conversation: the banner, and the latest messages if it was resumed. */
export function showOpening(agent: Agent, display: Display): void {
  display.print({ kind: "lines", lines: bannerLines(agent.status(), display.size.width) });
  display.conversation.calls = [];
  display.conversation.lastNumber = agent.status().pastCalls;
  const transcript = agent.transcript();
  const omitted = transcript.length - RESUMED_MESSAGES;
  if (omitted > 0)
    display.print({ kind: "lines", lines: [[span(`… ${formatCount(omitted, "earlier message")}`, "dim")]] });
  for (const { role, text } of transcript.slice(-RESUMED_MESSAGES)) {
    display.print(role === "user" ? { kind: "user", text } : { kind: "answer", text, sources: [] });
  }
}
