import type { Agent } from "../../contract/agent.ts";
import { statusLines } from "../../terminal/print/status.ts";

/** Shows a headless agent's work on stderr. If that is a terminal, the gate asks there too. */
export async function showStatus(
  agent: Agent,
  options: { quiet?: boolean; theme?: "light" | "dark" },
): Promise<{ close(): Promise<void> }> {
  const { quiet, theme } = options;
  if (process.stderr.isTTY) {
    const { watch } = await import("../../terminal/ui/watch.tsx");
    return watch(agent, { output: process.stderr, show: quiet ? "gate" : "calls", theme });
  }
  // A write to a pipe or a file blocks, so a wave of calls shares one.
  let held = "";
  const flush = (): void => {
    if (held) process.stderr.write(held);
    held = "";
  };
  const write = (text: string): void => {
    if (!held) setImmediate(flush);
    held += text;
  };
  const unsubscribe = agent.subscribe(statusLines(write, { quiet }));
  return {
    async close() {
      unsubscribe();
      flush();
    },
  };
}
