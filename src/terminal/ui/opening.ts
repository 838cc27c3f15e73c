import type { Agent } from "../../contract/agent.ts";
import { formatCount } from "../text/format.ts";
import { span } from "../text/line.ts";
import { bannerLines } from "../view/help.ts";
import type { Display } from "./display.ts";

/** Starts the screen on the agent's present conversation: the banner, and its latest work if it was resumed. */
export function showOpening(agent: Agent, display: Display): void {
  const { conversation } = display;
  display.print({ kind: "lines", lines: bannerLines(agent.status(), display.size.width) });
  conversation.calls = [];
  const { omitted, steps } = agent.replay();
  if (omitted > 0)
    display.print({ kind: "lines", lines: [[span(`… ${formatCount(omitted, "earlier message")}`, "dim")]] });
  for (const { callsBefore, events } of steps) {
    conversation.lastNumber = callsBefore;
    for (const [event, at] of events) display.listen(event, at);
    conversation.end(events.at(-1)?.[1] ?? 0);
  }
  conversation.lastNumber = agent.status().pastCalls;
}
