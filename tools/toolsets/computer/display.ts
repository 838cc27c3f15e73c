import { execa } from "execa";
import { type NameOption, UsageError } from "../../../src/contract/errors.ts";
import { childEnvironment } from "../../process/environment.ts";
import { findProgram } from "../../process/find-program.ts";
import type { PixelSize } from "../common/inputs.ts";

const PACKAGES = { xdotool: "xdotool", import: "imagemagick", xmodmap: "x11-xserver-utils" };
const TIMEOUT_MS = 30_000;

/** Runs X11 programs on one display. */
export interface X11Display {
  readonly name: string;
  run(program: keyof typeof PACKAGES, args: readonly string[], input?: string): Promise<Buffer>;
}

/** Throws, saying what to install or start, unless the display can be used. */
export async function openDisplay(name: string | undefined, nameOption: NameOption): Promise<X11Display> {
  if (!name) {
    throw new UsageError(
      `${nameOption("computer")} needs an X11 display. It does not use $DISPLAY by default, since that may be your own desktop. ${howToStart(":99")}, then pass ${nameOption("display")} :99 or set computer.display in the config.`,
    );
  }
  const paths = new Map(Object.keys(PACKAGES).map((program) => [program, findProgram(program)]));
  const missing = Object.entries(PACKAGES).filter(([program]) => !paths.get(program));
  if (missing.length > 0) {
    throw new UsageError(
      `${nameOption("computer")} needs ${missing.map(([program]) => program).join(", ")} on PATH. On Debian or Ubuntu: apt install ${missing.map(([, from]) => from).join(" ")}`,
    );
  }
  const display: X11Display = {
    name,
    async run(program, args, input = "") {
      const env = { ...childEnvironment(), DISPLAY: name };
      // The program is detached, so that Ctrl-C cannot end xdotool between a key's press and its release.
      const options = { env, extendEnv: false, detached: true, input, timeout: TIMEOUT_MS, reject: false };
      const result = await execa(paths.get(program) ?? program, args, {
        ...options,
        encoding: "buffer",
        stripFinalNewline: false,
      });
      if (!result.failed) return Buffer.from(result.stdout);
      const why = Buffer.from(result.stderr).toString().trim() || result.shortMessage;
      throw new Error(`${program} failed on display ${name}: ${why}`);
    },
  };
  await sizeOf(display).catch(() => {
    throw new UsageError(
      `The X11 display ${name} cannot be opened. ${howToStart(/^:\d+$/.test(name) ? name : ":99")}.`,
    );
  });
  return display;
}

/** Each item is one xdotool command. They go through stdin, so that what is typed never shows in the process list. */
export async function xdotool(display: X11Display, ...commands: string[]): Promise<string> {
  return (await display.run("xdotool", ["-"], `${commands.join("\n")}\n`)).toString();
}

export async function sizeOf(display: X11Display): Promise<PixelSize> {
  const [width = 0, height = 0] = (await xdotool(display, "getdisplaygeometry")).split(" ").map(Number);
  return { width, height };
}

const howToStart = (name: string): string =>
  `Start one with \`Xvfb ${name} -screen 0 1280x800x24 -noreset &\` (apt install xvfb)`;
