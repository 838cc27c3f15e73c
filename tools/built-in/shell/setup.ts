import { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import type { Sandbox } from "../../process/sandbox/sandbox.ts";
import type { SandboxOptions, SandboxUnavailable } from "../../process/sandbox/types.ts";

/** The workspace and the sandbox in which the shell tool runs commands. */
export interface ShellSetup {
  readonly workspace: string;
  readonly mode: SandboxOptions["mode"];
  readonly protectedPaths: ProtectedPaths;
  /** Opens the sandbox on first use. If there is none, the user is warned once, unless `quietly` is set. */
  sandbox(options?: { quietly: boolean }): Promise<Sandbox | undefined>;
}

/** Opens the sandbox when a command first needs it. If there is none, it warns once and says how to get one. */
export function shellSetup(
  options: SandboxOptions,
  warn: (text: string) => void,
): ShellSetup & { close(): Promise<void> } {
  let opened: Promise<Sandbox | SandboxUnavailable> | undefined;
  let hasWarned = false;
  return {
    workspace: options.workspace,
    mode: options.mode,
    protectedPaths: new ProtectedPaths(options.workspace),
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
