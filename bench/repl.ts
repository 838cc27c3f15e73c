import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { call, type ReceivedRequest, type Step, startServer } from "../fixtures/server/index.ts";
import { Terminal } from "../test/support/terminal.ts";
import { BIN } from "./contestants.ts";
import { cpuMs } from "./process.ts";
import { median, milliseconds, quantile, type Report, table } from "./table.ts";

const STARTS = 7;
const TURNS = 100;
const CALLS = 200;
const KEYS = 100;
const IDLE_SECONDS = 10;

/** Drives the built REPL in a 120 by 40 pseudo-terminal. Each time ends when the emulator shows the result. */
export async function measureRepl(): Promise<Report> {
  const home = mkdtempSync(join(tmpdir(), "parallel-agent-bench-"));
  const server = await startServer(reply);
  const env = { PATH: process.env.PATH, HOME: home, ANTHROPIC_API_KEY: "dummy", ANTHROPIC_BASE_URL: server.url };
  const opened: Terminal[] = [];
  const open = (...args: string[]): Terminal => {
    const terminal = new Terminal([process.execPath, ...args], { cwd: home, env, columns: 120, rows: 40 });
    opened.push(terminal);
    return terminal;
  };
  try {
    const starts: number[] = [];
    for (let round = 0; round < STARTS; round++) {
      starts.push(await timed(() => firstKey(open(BIN))));
      await opened.at(-1)?.close();
    }
    const terminal = open(BIN, "--yes", "--sandbox", "trust", "--concurrency", String(CALLS));
    await fillScrollback(terminal);
    const idle = await idleCpu(terminal.pty.pid);
    const echoes = await echoesUnderLoad(terminal);
    const largeDiffs = await showLargeDiffs(open(BIN, "--yes"), home);
    const load = `${CALLS} calls running and ${TURNS} earlier turns`;
    const rows = [
      ["From start to the first key shown", milliseconds(median(starts))],
      [`Showing a key, with ${load}`, milliseconds(median(echoes))],
      ["The same, at the 99th percentile", milliseconds(quantile(echoes, 0.99))],
      [`Processor time in ${IDLE_SECONDS} idle seconds`, milliseconds(idle)],
      ...largeDiffs,
    ];
    return { tables: [table(["The REPL", "Time"], rows)] };
  } finally {
    await Promise.all(opened.map((terminal) => terminal.close()));
    await server.close();
    rmSync(home, { recursive: true, force: true });
  }
}

function reply({ userText }: ReceivedRequest): Step {
  if (userText.startsWith("change "))
    return {
      calls: [call("edit_file", { path: userText.slice(7), old_text: "old", new_text: "new", replace_all: true })],
    };
  if (userText !== "load") return `Answer to **${userText}**, 한글도 조금.`;
  const command = (index: number): string => `echo started ${index}; exec sleep 100`;
  return {
    calls: Array.from({ length: CALLS }, (_, index) => call("shell", { command: command(index), access: "read" })),
  };
}

async function firstKey(terminal: Terminal): Promise<void> {
  await terminal.until("> ");
  terminal.type("x");
  await terminal.until("> x");
}

async function fillScrollback(terminal: Terminal): Promise<void> {
  await terminal.until("> ");
  for (let turn = 1; turn <= TURNS; turn++) {
    terminal.type(`turn ${turn}\r`);
    await terminal.until(new RegExp(`Answer to turn ${turn},[\\s\\S]*> Ask anything`));
  }
}

async function idleCpu(pid: number): Promise<number> {
  const before = cpuMs(pid);
  await sleep(IDLE_SECONDS * 1000);
  return cpuMs(pid) - before;
}

async function echoesUnderLoad(terminal: Terminal): Promise<number[]> {
  terminal.type("load\r");
  await terminal.until(new RegExp(`${CALLS} running[\\s\\S]*started \\d+  `));
  await sleep(2000);
  const echoes: number[] = [];
  for (let index = 0; index < KEYS; index++) {
    const { column } = terminal.cursor;
    const press = (): Promise<void> => {
      terminal.type(index % 10 === 0 ? "가" : "a");
      return terminal.until(() => terminal.cursor.column > column);
    };
    echoes.push(await timed(press));
    // Out of step with the animation, so that some keys arrive in the middle of a frame.
    await sleep(37);
  }
  return echoes;
}

/** The screen takes no key for part of each of these times. */
async function showLargeDiffs(terminal: Terminal, folder: string): Promise<string[][]> {
  const files = {
    "a diff of 50,000 lines": Array.from({ length: 25_000 }, (_, index) => `const v${index} = old(${index});\n`).join(
      "",
    ),
    "a changed line of 1 MB": `${"가나 word ".repeat(90_000)}old\n`,
  };
  const rows: string[][] = [];
  await terminal.until("> ");
  for (const [index, [name, text]] of Object.entries(files).entries()) {
    writeFileSync(join(folder, `${index}.ts`), text);
    terminal.type(`change ${index}.ts\r`);
    await terminal.until(`Changed ${index}.ts`);
    terminal.type(`/diff ${index + 1}\r`);
    rows.push([`Opening \`/diff\` on ${name}`, milliseconds(await timed(() => terminal.until("esc close")))]);
    terminal.type("q");
    await terminal.until("> Ask anything");
  }
  return rows;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}
