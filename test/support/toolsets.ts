import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findProgram } from "../../tools/process/find-program.ts";
import { openBrowser } from "../../tools/toolsets/browser/toolset.ts";
import { workbench } from "./batch.ts";
import { isLoneRoot } from "./processes.ts";
import { scratch } from "./sandbox.ts";

export const browser = (name, input = {}) => ({ name, input, toolset: "browser" });
export const computer = (name, input = {}) => ({ name, input, toolset: "computer" });
export const go = (url) => browser("navigate", { url });
export const point = (x, y) => ({ type: "coordinate", x, y });
export const clickAt = (x, y) => browser("left_click", { target: point(x, y) });

/** The target for the first line of a read_page or find result that holds these words. */
export function refIn(text, words) {
  const line = text.split("\n").find((it) => it.includes(words));
  expect(line, `${words} in:\n${text}`).toBeDefined();
  return { type: "ref", ref: /\[(ref_\d+)]/.exec(line)[1] };
}

/** A `describe` whose tests are skipped, with the reason on stderr, unless one of each list of programs is installed. */
export function needing(...choices) {
  const missing = choices.filter((names) => !findProgram(...names)).map(([name]) => name);
  return missing.length === 0 ? describe : skipping(`install ${missing.join(", ")}`);
}

/** A `describe` whose tests are skipped, with this reason on stderr. */
export function skipping(reason) {
  return (title) => {
    process.stderr.write(`Skipped "${title}": ${reason}.\n`);
    test.skip(title, () => {});
  };
}

export const withChromium = needing(["chromium", "chromium-browser", "google-chrome"]);
export const withX11 = isLoneRoot
  ? skipping("xterm cannot start as a root that is the only user")
  : needing(["Xvfb"], ["xterm"], ["xdotool"], ["import"], ["xmodmap"]);

/** A workbench with a browser of its own. `asked` lists what each gate showed. */
export function browsing(options = {}) {
  const toolset = openBrowser();
  onTestFinished(() => toolset.close());
  const bench = workbench({ ...options, tools: toolset.tools });
  return {
    ...bench,
    asked: () => bench.gates.map((questions) => questions.map(({ preview }) => preview.text)),
    ref: async (words) => refIn((await bench.run(browser("read_page", { filter: "all" })))[0], words),
  };
}

/** A new Xvfb display with one terminal at `geometry`. `received` is every byte that the terminal has been sent. */
export async function desktop({ screen = "1280x800", geometry = "80x24+0+0", setUp = "" } = {}) {
  const folder = scratch();
  const start = (program, args, options) => {
    const child = spawn(program, args, { cwd: folder, stdio: "ignore", ...options });
    const exited = once(child, "exit");
    onTestFinished(() => child.kill() && exited);
    return child;
  };
  const args = ["-displayfd", "3", "-screen", "0", `${screen}x24`, "-noreset", "-nolisten", "tcp"];
  const server = start("Xvfb", args, { stdio: ["ignore", "ignore", "ignore", "pipe"] });
  const display = `:${String(await once(server.stdio[3], "data")).trim()}`;
  const env = { PATH: process.env.PATH, HOME: folder, DISPLAY: display, LC_ALL: "C.UTF-8" };
  const script = `stty raw -echo; printf '${setUp}'; exec cat > received`;
  start("xterm", ["-geometry", geometry, "-e", "sh", "-c", script], { env });
  await expect.poll(() => existsSync(join(folder, "received"))).toBe(true);
  await once(spawn("xdotool", ["search", "--sync", "--onlyvisible", "--class", "xterm"], { env }), "exit");
  return { display, env, received: () => readFileSync(join(folder, "received"), "utf8") };
}
