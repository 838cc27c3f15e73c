// Remakes docs/demo.svg from a run of the built `demo` in a pseudo-terminal: npx jiti bench/picture.ts
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { Terminal } from "../test/support/terminal.ts";
import { BIN } from "./contestants.ts";
import { capture, svgOf } from "./terminal-svg.ts";

const COLUMNS = 96;

const env = { PATH: process.env.PATH, TERM: "xterm-256color", COLORTERM: "truecolor" };
const terminal = new Terminal([process.execPath, BIN, "demo"], { cwd: tmpdir(), env, columns: COLUMNS, rows: 30 });
const rowOf = (text: string): number => terminal.all.split("\n").findIndex((row) => row.includes(text));

await terminal.until("y approve");
const gate = capture(terminal, "One gate for the whole batch", rowOf("┃ Approve"), rowOf("s select"));
terminal.type("y");
await terminal.until(/refund_order[\s\S]*y approve/);
terminal.type("y");
const code = await terminal.exited;
if (code !== 0) throw new Error(`The demo exited with ${code}:\n${terminal.all}`);
const run = capture(terminal, "parallel-agent demo (the model is scripted)", rowOf("> "), rowOf("our default"));

writeFileSync(new URL("../docs/demo.svg", import.meta.url), svgOf([run, gate], COLUMNS));
