import type { Settings } from "../../agent/settings.ts";
import type { Approver } from "../../contract/gate.ts";
import type { ProgressBar } from "../../features/map/progress.ts";

/** The terminal's gate, which takes the progress bar's place while it is open. */
export function gateBeside(bar: ProgressBar, { root, config }: Settings): Approver {
  return {
    ask: (questions, signal) =>
      bar.whileHidden(async () => {
        const { standaloneGate } = await import("../../terminal/ui/watch.tsx");
        return standaloneGate(root, { output: process.stderr, theme: config.theme }).ask(questions, signal);
      }),
  };
}
