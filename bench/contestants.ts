import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { call, type ScriptedCall } from "../fixtures/server/index.ts";
import { type Driver, inTerminal, overControlRequests, piped } from "./drivers.ts";

/** What a command does. `remote` stands for one that changes another machine, and so needs the network. */
type Access = "read" | "write" | "remote";

/** How one agent spells each kind of call. */
export interface Calls {
  read(path: string): ScriptedCall;
  write(path: string, content: string): ScriptedCall;
  edit(path: string, from: string, to: string): ScriptedCall;
  shell(command: string, access?: Access): ScriptedCall;
  /** Starts conversations that run at the same time, and waits for them. It throws if the agent has none. */
  delegate(prompts: readonly string[], access: "read" | "write"): ScriptedCall[];
}

export interface Contestant {
  readonly name: string;
  readonly family: "ours" | "sdk" | "pi" | "claude";
  readonly drive: Driver;
  /** `files` go into its scratch HOME. */
  launch(url: string): { argv: string[]; env?: object; files?: Record<string, string> };
  calls(root: string): Calls;
}

export interface Field {
  /** Every agent with all calls approved beforehand. Ours is the first. */
  readonly approved: readonly Contestant[];
  /** Every agent under its default approval settings, and the two variants that ask less. Ours is the first. */
  readonly asking: readonly Contestant[];
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const [MODEL, PROMPT] = ["claude-sonnet-4-6", "Do the task."];
export const BIN = here("../bin/parallel-agent.js");

export const each = (command: string, values: readonly string[]): ScriptedCall =>
  call("shell", { command, access: "write", each: values });

function cannotDelegate(): never {
  throw new Error("This agent has no sub-agents.");
}

const OWN_CALLS: Calls = {
  read: (path) => call("read_file", { path }),
  write: (path, content) => call("write_file", { path, content }),
  edit: (path, old_text, new_text) => call("edit_file", { path, old_text, new_text }),
  shell: (command, access) => call("shell", { command, access: access === "read" ? "read" : "write" }),
  delegate: (prompts, access) => [
    call("delegate", { tasks: prompts.map((prompt, index) => ({ title: `Part ${index + 1}`, prompt, access })) }),
  ],
};

const ours = (name: string, drive: Driver, ...flags: string[]): Contestant => ({
  name,
  family: "ours",
  drive,
  launch: () => ({ argv: [process.execPath, BIN, "run", ...flags, PROMPT] }),
  calls: () => OWN_CALLS,
});

export const OURS = ours("parallel-agent", piped, "--yes");

const SDK_RUNNER: Contestant = {
  name: "SDK runner",
  family: "sdk",
  drive: piped,
  launch: () => ({ argv: [process.execPath, here("peers/sdk.mjs"), MODEL, PROMPT] }),
  calls: () => ({ ...OWN_CALLS, delegate: cannotDelegate }),
};

const pi = (bin: string): Contestant => ({
  name: "pi",
  family: "pi",
  drive: piped,
  launch: (url) => ({
    argv: [process.execPath, bin, "--provider", "bench", "--model", MODEL, "-p", PROMPT],
    env: { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" },
    files: {
      ".pi/agent/models.json": JSON.stringify({
        providers: { bench: { baseUrl: url, api: "anthropic-messages", apiKey: "dummy", models: [{ id: MODEL }] } },
      }),
    },
  }),
  calls: () => ({
    read: (path) => call("read", { path }),
    write: (path, content) => call("write", { path, content }),
    edit: (path, oldText, newText) => call("edit", { path, edits: [{ oldText, newText }] }),
    shell: (command) => call("bash", { command }),
    delegate: cannotDelegate,
  }),
});

const ASK_THE_HOST = "--input-format stream-json --output-format stream-json --verbose --permission-prompt-tool stdio";
const SANDBOX_ON = { sandbox: { enabled: true, autoAllowBashIfSandboxed: true, failIfUnavailable: true } };
const CLAUDE_FLAGS = {
  approved: [PROMPT, "--permission-mode", "dontAsk", "--allowedTools", "Read,Write,Edit,Bash,Agent"],
  default: ASK_THE_HOST.split(" "),
  sandboxed: [...ASK_THE_HOST.split(" "), "--settings", JSON.stringify(SANDBOX_ON)],
};

const claudeCode = (bin: string, mode: keyof typeof CLAUDE_FLAGS): Contestant => ({
  name: mode === "sandboxed" ? "Claude Code, sandbox on" : "Claude Code",
  family: "claude",
  drive: mode === "approved" ? piped : overControlRequests(PROMPT),
  launch: () => ({
    argv: [bin, "--model", MODEL, "-p", ...CLAUDE_FLAGS[mode]],
    env: {
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_TELEMETRY: "1",
      DISABLE_ERROR_REPORTING: "1",
      DISABLE_AUTOUPDATER: "1",
    },
  }),
  calls: (root) => ({
    read: (path) => call("Read", { file_path: join(root, path) }),
    write: (path, content) => call("Write", { file_path: join(root, path), content }),
    edit: (path, old_string, new_string) => call("Edit", { file_path: join(root, path), old_string, new_string }),
    // Its sandbox has no route to other machines, so the model has to ask to run such a command outside it.
    shell: (command, access) =>
      call("Bash", {
        command,
        ...(mode === "sandboxed" && access === "remote" && { dangerouslyDisableSandbox: true }),
      }),
    delegate: (prompts) =>
      prompts.map((prompt, index) =>
        call("Agent", { description: `Part ${index + 1}`, prompt, run_in_background: false }),
      ),
  }),
});

/** `peers` is a folder in which pi or Claude Code has been installed from npm. */
export function fieldOf(peers: string | undefined): Field & { versions: string[] } {
  const versions: string[] = [];
  const installed = (name: string, program: string): string[] => {
    if (!peers) return [];
    try {
      const { version } = JSON.parse(readFileSync(resolve(peers, "node_modules", name, "package.json"), "utf8"));
      versions.push(`${name} ${version}`);
      return [resolve(peers, "node_modules/.bin", program)];
    } catch {
      console.error(`${name} is not installed in ${peers}, and is left out.`);
      return [];
    }
  };
  const neverAsking = [SDK_RUNNER, ...installed("@mariozechner/pi-coding-agent", "pi").map(pi)];
  const claude = installed("@anthropic-ai/claude-code", "claude");
  return {
    versions,
    approved: [OURS, ...neverAsking, ...claude.map((bin) => claudeCode(bin, "approved"))],
    asking: [
      ours("parallel-agent", inTerminal),
      ours("parallel-agent `--yes`", inTerminal, "--yes"),
      ...neverAsking,
      ...claude.flatMap((bin) => [claudeCode(bin, "default"), claudeCode(bin, "sandboxed")]),
    ],
  };
}
