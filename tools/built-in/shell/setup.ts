import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import type { SandboxOptions, SandboxUnavailable } from "../../process/sandbox/types.ts";
import type { ShellSetup } from "./classify.ts";

/** Opens the sandbox when a command first needs it. If there is none, `warn` is told once what would bring one. */
export function shellSetup(
  options: SandboxOptions,
  warn: (text: string) => void,
): ShellSetup & { close(): Promise<void> } {
  let opened: Promise<Sandbox | SandboxUnavailable> | undefined;
  let hasWarned = false;
  return {
    workspace: options.workspace,
    mode: options.mode,
    async sandbox({ quietly } = { quietly: false }) {
      if (options.mode !== "auto") return undefined;
      opened ??= import("../../process/sandbox/sandbox.ts").then(({ openSandbox }) => openSandbox(options));
      const found = await opened;
      if (!("reason" in found)) return found;
      if (!quietly && !hasWarned)
        warn(
          `There is no sandbox, because ${found.reason}. Commands that only read will ask and run alone. ${found.remedy ?? ""}`.trimEnd(),
        );
      hasWarned ||= !quietly;
      return undefined;
    },
    async close() {
      const found = await opened;
      if (found && !("reason" in found)) found.close();
    },
  };
}
