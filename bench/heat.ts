import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type ReceivedResult, type ScriptedCall, startServer } from "../fixtures/server/index.ts";
import type { Calls, Contestant } from "./contestants.ts";
import { type Conversations, inTurn, Model, type Pace, resultsOf, type Transcript } from "./model.ts";
import { highWaterMb } from "./process.ts";

export type Files = Record<string, string | Buffer>;

/** One run of one agent: a new process in a new git repository, led by the scripted model. */
export interface Heat {
  /** These are committed. */
  readonly committed?: Files;
  /** These are written after that commit. */
  readonly files?: Files;
  /** Our config file. */
  readonly config?: object;
  /** The arguments with which Node starts the MCP server `shop`. */
  readonly shop?: (root: string) => string[];
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly sampleMemory?: boolean;
  /** Without one, the model replies at once. */
  readonly pace?: Pace;
  /** Takes the place of the token counts that the server would report. */
  readonly usage?: object;
  /** A list is the batches of a single conversation that does not react to its results. */
  script(calls: Calls): Conversations | ScriptedCall[][];
}

export interface Outcome {
  readonly toFirstRequestMs: number;
  readonly firstRequestBytes: number;
  /** From the first request to the last, less the time for which the agent waited for answers. */
  readonly workMs: number;
  readonly questions: number;
  readonly peakMb: number;
  /** The main conversation's batches, each timed at the server from the end of its reply to the next request. */
  readonly batches: readonly { ms: number; results: readonly ReceivedResult[] }[];
  readonly answer: string;
  readonly transcripts: ReadonlyMap<string, Transcript>;
  readonly root: string;
  readonly home: string;
  file(path: string): string | undefined;
  git(...args: string[]): string;
  /** Has the agent revert this run's changes. It is absent if the agent cannot do that. */
  readonly undo?: () => void;
}

const SCRATCH = realpathSync(mkdtempSync(join(tmpdir(), "parallel-agent-bench-")));
process.on("exit", () => rmSync(SCRATCH, { recursive: true, force: true, maxRetries: 3 }));

const GIT_CONFIG = "[user]\nname = bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n";

/** Throws if the agent ends before the model has given its final answer. Pass `root` to use a repository again. */
export async function runHeat(
  contestant: Contestant,
  heat: Heat,
  root = mkdtempSync(join(SCRATCH, "repo-")),
): Promise<Outcome> {
  // An agent keeps its HOME from one heat to the next, so that its caches are warm.
  const home = join(SCRATCH, `home-${contestant.family}`);
  const base = { HOME: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, SHELL: "/bin/bash", LANG: "C.UTF-8" };
  const git = (...args: string[]): string => execFileSync("git", args, { cwd: root, env: base, encoding: "utf8" });
  const mcpServers = heat.shop ? { shop: { command: process.execPath, args: heat.shop(root) } } : {};
  writeAll(home, {
    ".gitconfig": GIT_CONFIG,
    ".config/parallel-agent/config.yaml": JSON.stringify({ ...(heat.shop && { mcpServers }), ...heat.config }),
  });
  if (!existsSync(join(root, ".git"))) {
    writeAll(root, heat.committed);
    git("init");
    git("add", "-A");
    git("commit", "--allow-empty", "-qm", "base");
  }
  writeAll(root, heat.files);

  const calls = contestant.calls(root);
  const script = heat.script(calls);
  const model = new Model(Array.isArray(script) ? { main: inTurn(script) } : script, calls.shell("").name, heat.pace);
  const server = await startServer(async (request) => ({ ...(await model.reply(request)), usage: heat.usage }), {
    check: false,
  });
  const { argv, env, files, undo } = contestant.launch(server.url, mcpServers);
  const place = {
    cwd: root,
    env: { ...base, ANTHROPIC_BASE_URL: server.url, ANTHROPIC_API_KEY: "dummy", ...env, ...heat.env },
  };
  writeAll(home, files);

  const spawned = performance.now();
  const { pid, ended } = contestant.drive([...argv, ...(heat.args ?? [])], place);
  let peakMb = 0;
  const sample = (): void => {
    peakMb = Math.max(peakMb, highWaterMb(pid));
  };
  const sampler = heat.sampleMemory ? setInterval(sample, 4) : undefined;
  const { questions, waitedMs, output } = await ended.finally(() => {
    clearInterval(sampler);
    return server.close();
  });

  const { requests = [], answer } = model.transcripts.get("main") ?? {};
  const [first, last] = [requests[0], requests.at(-1)];
  if (!first || !last || answer === undefined) {
    const reason = server.rejections[0]?.message ?? output.trim().slice(-500);
    throw new Error(`${contestant.name} stopped after ${requests.length} requests. ${reason}`);
  }
  if (process.env.VERBOSE) printResults(model.transcripts);
  return {
    toFirstRequestMs: first.at - spawned,
    firstRequestBytes: first.bytes,
    workMs: last.at - first.at - waitedMs,
    questions,
    peakMb,
    batches: requests.slice(1).map((request, index) => ({
      ms: request.at - (requests[index]?.replyEnd ?? Number.NaN),
      results: resultsOf(request),
    })),
    answer,
    transcripts: model.transcripts,
    root,
    home,
    file: (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined),
    git,
    undo: undo && (() => void execFileSync("env", undo, { ...place, stdio: ["ignore", "pipe", "pipe"] })),
  };
}

function printResults(transcripts: Outcome["transcripts"]): void {
  for (const [name, { requests, answer }] of transcripts) {
    for (const { id, isError, text } of requests.flatMap(resultsOf))
      console.error(`    ${id} ${isError ? "failed" : "ok"}: ${JSON.stringify(text.slice(0, 200))}`);
    console.error(`    ${name} answered: ${answer}`);
  }
}

function writeAll(folder: string, files: Files = {}): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode: String(content).startsWith("#!") ? 0o755 : 0o644 });
  }
}
