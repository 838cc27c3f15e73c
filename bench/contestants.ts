import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { call, type ScriptedCall } from "../fixtures/server/index.ts";
import { type Driver, inTerminal, overControlRequests, PROMPT_ID, piped } from "./drivers.ts";

/** What a command does. `remote` stands for one that changes another machine, and so needs the network. */
type Access = "read" | "workspace-write" | "write" | "remote";

/** How one agent spells each kind of call. */
export interface Calls {
  read(path: string): ScriptedCall;
  write(path: string, content: string): ScriptedCall;
  edit(path: string, from: string, to: string): ScriptedCall;
  shell(command: string, access?: Access): ScriptedCall;
  /** Starts conversations that run at the same time, and waits for them. It throws if the agent has none. */
  delegate(prompts: readonly string[], access: "read" | "write"): ScriptedCall[];
  /** What the names of the MCP server's tools begin with. */
  readonly shop: string;
  /** Runs JavaScript in which `tools.NAME(input)` gives a tool's parsed result. It throws if the agent cannot. */
  program(code: string): ScriptedCall;
}

export interface Contestant {
  readonly name: string;
  readonly family: "ours" | "sdk" | "pi" | "claude";
  readonly drive: Driver;
  /** It asks less about edits than the same agent does by default, so it races only where files are edited. */
  readonly acceptsEdits?: boolean;
  /** `files` go into its scratch HOME. `undo` is the command that reverts what this run changed. */
  launch(
    url: string,
    mcpServers: object,
  ): { argv: string[]; env?: object; files?: Record<string, string>; undo?: string[] };
  calls(root: string): Calls;
}

export interface Field {
  /** Every agent with all calls approved beforehand. Ours is the first. */
  readonly approved: readonly Contestant[];
  /** Every agent under its default approval settings, and the variants that ask less. Ours is the first. */
  readonly asking: readonly Contestant[];
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const [MODEL, PROMPT] = ["claude-sonnet-4-6", "Do the task."];
export const BIN = here("../bin/parallel-agent.js");

export const each = (command: string, values: readonly string[]): ScriptedCall =>
  call("shell", { command, access: "write", each: values });

function lacksThis(): never {
  throw new Error("This agent has no such tool.");
}

const OWN_CALLS: Calls = {
  read: (path) => call("read_file", { path }),
  write: (path, content) => call("write_file", { path, content }),
  edit: (path, old_text, new_text) => call("edit_file", { path, old_text, new_text }),
  shell: (command, access = "write") => call("shell", { command, access: access === "remote" ? "write" : access }),
  shop: "shop__",
  program: (code) => call("run_program", { code }),
  delegate: (prompts, access) => [
    call("delegate", { tasks: prompts.map((prompt, index) => ({ title: `Part ${index + 1}`, prompt, access })) }),
  ],
};

const ours = (name: string, drive: Driver, ...flags: string[]): Contestant => ({
  name,
  family: "ours",
  drive,
  launch: () => ({ argv: [process.execPath, BIN, "run", ...flags, PROMPT], undo: [process.execPath, BIN, "undo"] }),
  calls: () => OWN_CALLS,
});

export const OURS = ours("parallel-agent", piped, "--yes");

const SDK_RUNNER: Contestant = {
  name: "SDK runner",
  family: "sdk",
  drive: piped,
  launch: (_, servers) => ({ argv: [process.execPath, here("peers/sdk.mjs"), MODEL, PROMPT, JSON.stringify(servers)] }),
  calls: () => ({
    ...OWN_CALLS,
    shell: (command) => call("shell", { command }),
    shop: "",
    delegate: lacksThis,
    program: lacksThis,
  }),
};

/** pi needs Node 22, which is installed beside it. */
const pi = (bin: string): Contestant => ({
  name: "pi",
  family: "pi",
  drive: piped,
  launch: (url, mcpServers) => ({
    argv: [join(bin, "../node"), bin, "--provider", "bench", "--model", MODEL, "-p", PROMPT],
    env: { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" },
    files: {
      ".pi/agent/mcp.json": JSON.stringify({ mcpServers }),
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
    delegate: lacksThis,
    shop: "mcp__shop__",
    // Its programs get an MCP result as the protocol has it, so each call is parsed by a helper.
    program: (code) =>
      call("codemode", {
        code: `const run = async (name, input) => JSON.parse((await tools[name](input)).content[0].text);
${code.replace(/tools\.(\w+)\(/g, 'run("$1", ')}`,
      }),
  }),
});

const ASK_THE_HOST = "--input-format stream-json --output-format stream-json --verbose --permission-prompt-tool stdio";
const SANDBOX_ON = { sandbox: { enabled: true, autoAllowBashIfSandboxed: true, failIfUnavailable: true } };
const CLAUDE_FLAGS = {
  approved: [PROMPT, "--permission-mode", "dontAsk", "--allowedTools", "Read,Write,Edit,Bash,Agent,mcp__shop"],
  asking: `${ASK_THE_HOST} --permission-mode manual`.split(" "),
  accepting: `${ASK_THE_HOST} --permission-mode acceptEdits`.split(" "),
  sandboxed: [...`${ASK_THE_HOST} --permission-mode acceptEdits --settings`.split(" "), JSON.stringify(SANDBOX_ON)],
};
const CLAUDE_NAMES = {
  approved: "",
  asking: "",
  accepting: ", edits accepted",
  sandboxed: ", edits accepted, sandbox on",
};

const claudeCode = (bin: string, mode: keyof typeof CLAUDE_FLAGS): Contestant => ({
  name: `Claude Code${CLAUDE_NAMES[mode]}`,
  family: "claude",
  acceptsEdits: mode === "accepting",
  drive: mode === "approved" ? piped : overControlRequests(PROMPT),
  launch(_, mcpServers) {
    const id = randomUUID();
    const servers = Object.keys(mcpServers).length > 0 ? ["--mcp-config", JSON.stringify({ mcpServers })] : [];
    return {
      argv: [bin, ...servers, "--model", MODEL, "--session-id", id, "-p", ...CLAUDE_FLAGS[mode]],
      undo: [bin, "-p", "--resume", id, "--rewind-files", PROMPT_ID],
      env: {
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
        DISABLE_TELEMETRY: "1",
        DISABLE_ERROR_REPORTING: "1",
        DISABLE_AUTOUPDATER: "1",
        ...(mode !== "approved" && { CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING: "1" }),
      },
    };
  },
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
    shop: "mcp__shop__",
    program: lacksThis,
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
  const neverAsking = [SDK_RUNNER, ...installed("@earendil-works/pi-coding-agent", "pi").map(pi)];
  const claude = installed("@anthropic-ai/claude-code", "claude");
  return {
    versions,
    approved: [OURS, ...neverAsking, ...claude.map((bin) => claudeCode(bin, "approved"))],
    asking: [
      ours("parallel-agent", inTerminal("y")),
      { ...ours("parallel-agent, answering `e`", inTerminal("e")), acceptsEdits: true },
      ...neverAsking,
      ...claude.flatMap((bin) => (["asking", "accepting", "sandboxed"] as const).map((mode) => claudeCode(bin, mode))),
    ],
  };
}
