import type { BetaScreenshotResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { execa } from "execa";
import { type NameOption, UsageError } from "../../../src/contract/errors.ts";
import { childEnvironment } from "../../process/environment.ts";
import { findProgram } from "../../process/find-program.ts";
import { checkInside, type PixelSize } from "../common/inputs.ts";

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

async function sizeOf(display: X11Display): Promise<PixelSize> {
  const [width = 0, height = 0] = (await xdotool(display, "getdisplaygeometry")).split(" ").map(Number);
  return { width, height };
}

const howToStart = (name: string): string =>
  `Start one with \`Xvfb ${name} -screen 0 1280x800x24 -noreset &\` (apt install xvfb)`;

// No model shrinks an image of this size, so the pixels that it names are the ones that it was sent.
const MAX_SIDE_PIXELS = 1568;
const MAX_PIXELS = 1_150_000;

/** The screen in its own pixels, and in those of a screenshot, which are all that the model knows. */
export interface ScreenSizes {
  readonly real: PixelSize;
  readonly shown: PixelSize;
}

/** The screen is measured for each call, because a display can be resized. */
export async function screenOf(display: X11Display): Promise<ScreenSizes> {
  const real = await sizeOf(display);
  return { real, shown: scaled(real, Math.min(1, fit(real))) };
}

/** The middle of the real pixels that a screenshot's pixel stands for. */
export function toReal({ real, shown }: ScreenSizes, [x = 0, y = 0]: readonly number[]): [number, number] {
  checkInside(shown, x, y);
  return [convert(x, shown.width, real.width), convert(y, shown.height, real.height)];
}

export function toShown({ real, shown }: ScreenSizes, [x = 0, y = 0]: readonly number[]): { x: number; y: number } {
  return { x: convert(x, real.width, shown.width), y: convert(y, real.height, shown.height) };
}

/** The whole screen, or a region of the screenshot enlarged to a screenshot's size. */
export async function capture(display: X11Display, region?: readonly number[]): Promise<BetaScreenshotResult> {
  const { real, shown } = await screenOf(display);
  const [x0 = 0, y0 = 0, x1 = shown.width, y1 = shown.height] = region ?? [];
  checkInside(shown, x1, y1);
  const across = (x: number): number => Math.round((x * real.width) / shown.width);
  const down = (y: number): number => Math.round((y * real.height) / shown.height);
  const part = { width: across(x1) - across(x0), height: down(y1) - down(y0) };
  const size = region ? scaled(part, fit(part)) : shown;
  const image = await display.run("import", [
    ...["-silent", "-window", "root", "-crop", `${part.width}x${part.height}+${across(x0)}+${down(y0)}`],
    ...["-resize", `${size.width}x${size.height}!`, "-quality", "80", "jpeg:-"],
  ]);
  return { data: image.toString("base64"), mediaType: "image/jpeg" };
}

const convert = (at: number, from: number, to: number): number =>
  Math.min(to - 1, Math.floor(((at + 0.5) * to) / from));

const fit = ({ width, height }: PixelSize): number =>
  Math.min(MAX_SIDE_PIXELS / Math.max(width, height), Math.sqrt(MAX_PIXELS / (width * height)));

const scaled = ({ width, height }: PixelSize, scale: number): PixelSize => ({
  width: Math.max(1, Math.floor(width * scale)),
  height: Math.max(1, Math.floor(height * scale)),
});
