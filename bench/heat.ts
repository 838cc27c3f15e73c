import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type ReceivedRequest, type ReceivedResult, type Step, startServer } from "../fixtures/server/index.ts";
import type { Calls, Contestant } from "./contestants.ts";
import { highWaterMb } from "./process.ts";

/** One fresh process in a fresh git repository, led through a list of replies. */
export interface Heat {
  readonly files?: Record<string, string>;
  readonly userTools?: boolean;
  readonly sampleMemory?: boolean;
  readonly args?: readonly string[];
  readonly env?: object;
  replies(calls: Calls): Step[];
}

export interface Outcome {
  readonly toFirstRequestMs: number;
  readonly wholeMs: number;
  readonly afterLastReplyMs: number;
  readonly peakMb: number;
  readonly firstRequestBytes: number;
  /** For each reply that a request followed, timed at the server from the reply's end, and from its start. */
  readonly batches: readonly {
    ms: number;
    fromStartMs: number;
    streamMs: number;
    results: readonly ReceivedResult[];
  }[];
  readonly home: string;
  file(path: string): string | undefined;
  git(...args: string[]): string;
}

const LIMIT_MS = 120_000;
const SCRATCH = realpathSync(mkdtempSync(join(tmpdir(), "parallel-agent-bench-")));
process.on("exit", () => rmSync(SCRATCH, { recursive: true, force: true, maxRetries: 3 }));

export async function runHeat(
  contestant: Contestant,
  heat: Heat,
  root = mkdtempSync(join(SCRATCH, "repo-")),
): Promise<Outcome & { root: string }> {
  // A contestant keeps its HOME, so that its caches are warm.
  const home = join(SCRATCH, `${contestant.name.replaceAll(" ", "-")}${heat.userTools ? "-with-tools" : ""}`);
  const base = { HOME: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, SHELL: "/bin/bash", LANG: "C.UTF-8" };
  const git = (...args: string[]): string => execFileSync("git", args, { cwd: root, env: base, encoding: "utf8" });
  writeAll(home, { ".gitconfig": "[user]\nname = bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n" });
  git("init");
  git("commit", "--allow-empty", "-m", "base");
  writeAll(root, heat.files);

  const calls = contestant.calls(root);
  const replies = heat
    .replies(calls)
    .map((step, reply) =>
      typeof step === "string"
        ? step
        : { ...step, calls: step.calls?.map((call, n) => ({ ...call, id: idOf(reply, n) })) },
    );
  // Some agents send side requests, for a title for instance. Those offer no shell.
  const requests: ReceivedRequest[] = [];
  const script = (request: ReceivedRequest): Step => {
    const isMain = "thread" in request.body || request.body.tools?.some(({ name }) => name === calls.shell("").name);
    return (isMain && replies[requests.push(request) - 1]) || "done";
  };
  const server = await startServer(script, { check: false });
  const {
    argv: [program = "", ...args],
    env,
    files,
  } = contestant.launch({ url: server.url, userTools: heat.userTools ?? false });
  writeAll(home, files);

  const spawned = performance.now();
  const child = spawn(program, [...args, ...(heat.args ?? [])], {
    cwd: root,
    stdio: ["ignore", "pipe", "pipe"],
    env: { ...base, ANTHROPIC_BASE_URL: server.url, ANTHROPIC_API_KEY: "dummy", ...env, ...heat.env },
    timeout: LIMIT_MS,
  });
  child.stdout.resume();
  child.stderr.resume();
  let peakMb = 0;
  const sample = (): void => {
    peakMb = Math.max(peakMb, highWaterMb(child.pid));
  };
  const sampler = heat.sampleMemory ? setInterval(sample, 2) : undefined;
  await once(child, "exit");
  const ended = performance.now();
  clearInterval(sampler);
  await server.close();

  const batches = requests.slice(1).map(({ at, results }, index) => {
    const { replyStart = Number.NaN, replyEnd = Number.NaN } = requests[index] ?? {};
    return {
      ms: at - replyEnd,
      fromStartMs: at - replyStart,
      streamMs: replyEnd - replyStart,
      results: results.toSorted((a, b) => (a.id < b.id ? -1 : 1)),
    };
  });
  return {
    toFirstRequestMs: (requests[0]?.at ?? Number.NaN) - spawned,
    wholeMs: ended - spawned,
    afterLastReplyMs: ended - (requests.at(-1)?.replyEnd ?? Number.NaN),
    peakMb,
    firstRequestBytes: requests[0]?.bytes ?? Number.NaN,
    batches,
    home,
    root,
    file: (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined),
    git,
  };
}

// The API takes results in any order, so they are put in the calls' order by id.
const idOf = (reply: number, call: number): string => `toolu_${reply}_${String(call).padStart(6, "0")}`;

function writeAll(folder: string, files: Record<string, string> = {}): void {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
}
