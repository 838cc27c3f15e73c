import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../../agent/settings.ts";
import type { Approver } from "../../contract/gate.ts";
import type { ProgressBar } from "../../features/map/progress.ts";

/** Between two rows' gates, so that a key pressed twice does not answer one that has not been read. */
const PAUSE_MS = 500;

/** The terminal's gate, which takes the progress bar's place while it is open. */
export function gateBeside(bar: ProgressBar, { root, config }: Settings): Approver {
  let paused: Promise<void> | undefined;
  return {
    ask: (questions, signal) =>
      bar.aside(async () => {
        await paused;
        const { watch } = await import("../../terminal/ui/watch.tsx");
        const gates: Approver[] = [];
        const asker = {
          status: () => ({ root }),
          setApprover: (gate: Approver) => gates.push(gate),
          subscribe: () => () => {},
        };
        const view = watch(asker, { output: process.stderr, show: "gate", theme: config.theme });
        try {
          return (await gates[0]?.ask(questions, signal)) ?? [];
        } finally {
          paused = sleep(PAUSE_MS);
          await view.close();
        }
      }),
  };
}
