import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { call, type ScriptedCall } from "../fixtures/server/index.ts";

/** How one agent spells each kind of call. */
export interface Calls {
  read(path: string): ScriptedCall;
  write(path: string, content: string): ScriptedCall;
  edit(path: string, from: string, to: string): ScriptedCall;
  /** Only parallel-agent has a use for the access. */
  shell(command: string, access?: "read"): ScriptedCall;
  /** One command for each value: one call where the agent has `each`, else a call for each. */
  each?(command: string, values: string[]): ScriptedCall;
  /** The user's own ./step.sh, which reads one file and updates another: a script tool where the agent has them. */
  step?(input: { seconds: number; from: string; to: string; n: number }): ScriptedCall;
  /** A read-only tool that takes 0.5 s: through MCP where the agent has it. */
  lookup(key: string): ScriptedCall;
  /** The user's own ./slow.sh: a script tool where the agent has them, else a command. */
  script(key: string): ScriptedCall;
}

export interface Contestant {
  readonly name: string;
  /** `files` go into its scratch HOME. */
  launch(setting: { url: string; userTools: boolean }): {
    argv: string[];
    env?: object;
    files?: Record<string, string>;
  };
  calls(root: string): Calls;
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));
const [MODEL, PROMPT] = ["claude-sonnet-4-6", "Do the task."];
const SLOW_SERVER = { command: process.execPath, args: [here("mcp-server.mjs")] };
export const BIN = here("../bin/parallel-agent.js");

const ownCalls = (): Calls => ({
  read: (path) => call("read_file", { path }),
  write: (path, content) => call("write_file", { path, content }),
  edit: (path, old_text, new_text) => call("edit_file", { path, old_text, new_text }),
  shell: (command, access) => call("shell", { command, access: access ?? "write" }),
  lookup: (key) => call("slow__lookup", { key }),
  script: (key) => call("slow_script", { key }),
});

const USER_TOOLS = {
  mcp: { slow: SLOW_SERVER },
  tools: {
    slow_script: {
      description: "Works on one key for half a second.",
      input: { key: { type: "string" } },
      run: ["./slow.sh", "{key}"],
      writes: ["key:{key}"],
    },
    step: {
      description: "Reads one file, pauses, and updates another.",
      input: { seconds: { type: "number" }, from: { type: "string" }, to: { type: "string" }, n: { type: "integer" } },
      run: ["./step.sh", "{seconds}", "{from}", "{to}", "{n}"],
      reads: ["file:{from}"],
      writes: ["file:{to}"],
    },
  },
};

export const OURS: Contestant = {
  name: "parallel-agent",
  launch: ({ userTools }) => ({
    argv: [process.execPath, BIN, "run", "--yes", PROMPT],
    files: userTools ? { ".config/parallel-agent/config.yaml": JSON.stringify(USER_TOOLS) } : {},
  }),
  calls: () => ({
    ...ownCalls(),
    each: (command, each) => call("shell", { command, access: "write", each }),
    step: (input) => call("step", input),
  }),
};

const yardstick = (name: string, mode: string): Contestant => ({
  name,
  launch: () => ({ argv: [process.execPath, here("peers/sdk.mjs"), mode, MODEL, PROMPT] }),
  calls: () => ({ ...ownCalls(), script: (key) => call("shell", { command: `./slow.sh ${key}` }) }),
});

/** `peers` is a folder in which pi or Claude Code have been installed from npm. */
export function contestants(peers: string | undefined): Contestant[] {
  const installed = (name: string, make: (label: string, bin: string) => Contestant): Contestant[] => {
    if (!peers) return [];
    try {
      const { version } = JSON.parse(readFileSync(resolve(peers, "node_modules", name, "package.json"), "utf8"));
      return [make(version, resolve(peers, "node_modules/.bin"))];
    } catch {
      console.error(`${name} is not installed in ${peers}, and is left out.`);
      return [];
    }
  };
  return [
    OURS,
    yardstick("for loop", "loop"),
    yardstick("SDK runner", "runner"),
    ...installed("@mariozechner/pi-coding-agent", pi),
    ...installed("@anthropic-ai/claude-code", claudeCode),
  ];
}

function pi(version: string, bin: string): Contestant {
  return {
    name: `pi ${version}`,
    launch: ({ url, userTools }) => ({
      argv: [
        process.execPath,
        join(bin, "pi"),
        "--provider",
        "bench",
        "--model",
        MODEL,
        ...(userTools ? ["-e", here("peers/pi-lookup.js")] : []),
        "-p",
        PROMPT,
      ],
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
      lookup: (key) => call("lookup", { key }),
      script: (key) => call("bash", { command: `./slow.sh ${key}` }),
    }),
  };
}

function claudeCode(version: string, bin: string): Contestant {
  const approved = ["--permission-mode", "dontAsk", "--allowedTools", "Read,Write,Edit,Bash,mcp__slow__lookup"];
  return {
    name: `Claude Code ${version}`,
    launch: ({ userTools }) => ({
      argv: [
        join(bin, "claude"),
        "-p",
        PROMPT,
        "--model",
        MODEL,
        ...approved,
        ...(userTools ? ["--mcp-config", JSON.stringify({ mcpServers: { slow: SLOW_SERVER } })] : []),
      ],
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
      shell: (command) => call("Bash", { command }),
      lookup: (key) => call("mcp__slow__lookup", { key }),
      script: (key) => call("Bash", { command: `./slow.sh ${key}` }),
    }),
  };
}
