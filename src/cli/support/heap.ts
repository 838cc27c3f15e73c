import { setFlagsFromString } from "node:v8";
import type { AgentCore } from "../../agent/agent.ts";
import { isProgram } from "../../contract/call.ts";

let isKeptSmall = false;

/**
 * Left alone, V8 lets the garbage of thousands of requests or calls grow to four times what is alive, and also enlarges its
 * space for new objects.
 */
export function keepHeapSmall(): void {
  if (isKeptSmall) return;
  isKeptSmall = true;
  setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
  // The code cache is saved at exit, and is of use only to a process with the same flags.
  process.prependListener("exit", () => setFlagsFromString("--heap-growing-percent=0 --semi-space-growth-factor=2"));
}

/** A program can make thousands of calls. Conversations without one keep V8's faster default. */
export function keepHeapSmallForPrograms(agent: AgentCore): AgentCore {
  agent.events.watch((event) => {
    const own = event.type === "task_event" ? event.event : event;
    if (own.type === "call" && isProgram(own.call)) keepHeapSmall();
  });
  return agent;
}
