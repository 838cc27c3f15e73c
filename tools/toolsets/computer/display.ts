import type { BetaComputerCursorPositionResult, BetaScreenshotResult } from "@anthropic-ai/sdk/helpers/beta/toolsets";
import { execa } from "execa";
import { type NameOption, UsageError } from "../../../src/contract/errors.ts";
import { childEnvironment } from "../../process/environment.ts";
import { findProgram } from "../../process/find-program.ts";
import { checkInside, type PixelSize } from "../common/inputs.ts";

const PACKAGES = { xdotool: "xdotool", import: "imagemagick", xmodmap: "x11-xserver-utils" };
const TIMEOUT_MS = 30_000;
// No model shrinks an image of this size, so the pixels that it names are the ones that it was sent.
const MAX_SIDE_PIXELS = 1568;
const MAX_PIXELS = 1_150_000;

/** Returns the name of a display that can be used. Otherwise it throws, saying what to install or start. */
export async function checkDisplay(display: string | undefined, nameOption: NameOption): Promise<string> {
  if (!display) {
    throw new UsageError(
      `${nameOption("computer")} needs an X11 display. It does not use $DISPLAY by default, since that may be your own desktop. ${howToStart(":99")}, then pass ${nameOption("display")} :99 or set computer.display in the config.`,
    );
  }
  const missing = Object.entries(PACKAGES).filter(([program]) => !findProgram(program));
  if (missing.length > 0) {
    throw new UsageError(
      `${nameOption("computer")} needs ${missing.map(([program]) => program).join(", ")} on PATH. On Debian or Ubuntu: apt install ${missing.map(([, from]) => from).join(" ")}`,
    );
  }
  await measure(display).catch(() => {
    const advice = howToStart(/^:\d+$/.test(display) ? display : ":99");
    throw new UsageError(`The X11 display ${display} cannot be opened. ${advice}.`);
  });
  return display;
}

const howToStart = (display: string): string =>
  `Start one with \`Xvfb ${display} -screen 0 1280x800x24 -noreset &\` (apt install xvfb)`;

/** Runs an X11 program on a display, and returns what it prints. */
export async function runOn(
  display: string,
  program: keyof typeof PACKAGES,
  args: readonly string[],
  input = "",
): Promise<Buffer> {
  const env = { ...childEnvironment(), DISPLAY: display };
  // The program is detached, so that Ctrl-C cannot end xdotool between a key's press and its release.
  const start = execa({ env, extendEnv: false, detached: true, input, timeout: TIMEOUT_MS, reject: false });
  const result = await start(findProgram(program) ?? program, args, { encoding: "buffer", stripFinalNewline: false });
  if (!result.failed) return Buffer.from(result.stdout);
  const why = Buffer.from(result.stderr).toString().trim() || result.shortMessage;
  throw new Error(`${program} failed on display ${display}: ${why}`);
}

/** Each item is one xdotool command. They go through stdin, so that what is typed never shows in the process list. */
export async function xdotool(display: string, ...commands: string[]): Promise<string> {
  return (await runOn(display, "xdotool", ["-"], `${commands.join("\n")}\n`)).toString();
}

/**
 * The screen in its own pixels, and in those of a screenshot, which are all that the model knows. It is measured for
 * each call, because a display can be resized.
 */
async function measure(display: string): Promise<{ real: PixelSize; shown: PixelSize }> {
  const [width = 0, height = 0] = (await xdotool(display, "getdisplaygeometry")).split(" ").map(Number);
  return { real: { width, height }, shown: fitted({ width, height }, 1) };
}

/** The xdotool command that moves to the middle of the real pixels that a screenshot's pixel stands for. */
export async function moveCommand(display: string, [x = 0, y = 0]: readonly number[]): Promise<string> {
  const { real, shown } = await measure(display);
  checkInside(shown, x, y);
  return `mousemove ${convert(x, shown.width, real.width)} ${convert(y, shown.height, real.height)}`;
}

export async function cursorPosition(display: string): Promise<BetaComputerCursorPositionResult> {
  const [, x = 0, y = 0] = /x:(\d+) y:(\d+)/.exec(await xdotool(display, "getmouselocation"))?.map(Number) ?? [];
  const { real, shown } = await measure(display);
  return { x: convert(x, real.width, shown.width), y: convert(y, real.height, shown.height) };
}

/** The whole screen, or a region of the screenshot enlarged to a screenshot's size. */
export async function capture(display: string, region?: readonly number[]): Promise<BetaScreenshotResult> {
  const { real, shown } = await measure(display);
  const [x0 = 0, y0 = 0, x1 = shown.width, y1 = shown.height] = region ?? [];
  checkInside(shown, x1, y1);
  const across = (x: number): number => Math.round((x * real.width) / shown.width);
  const down = (y: number): number => Math.round((y * real.height) / shown.height);
  const part = { width: across(x1) - across(x0), height: down(y1) - down(y0) };
  const size = region ? fitted(part) : shown;
  const image = await runOn(display, "import", [
    ...["-silent", "-window", "root", "-crop", `${part.width}x${part.height}+${across(x0)}+${down(y0)}`],
    ...["-resize", `${size.width}x${size.height}!`, "-quality", "80", "jpeg:-"],
  ]);
  return { data: image.toString("base64"), mediaType: "image/jpeg" };
}

const convert = (at: number, from: number, to: number): number =>
  Math.min(to - 1, Math.floor(((at + 0.5) * to) / from));

/** The largest size of this shape that a screenshot may have. */
function fitted({ width, height }: PixelSize, maxScale = Infinity): PixelSize {
  const scale = Math.min(maxScale, MAX_SIDE_PIXELS / Math.max(width, height), Math.sqrt(MAX_PIXELS / (width * height)));
  return { width: Math.max(1, Math.floor(width * scale)), height: Math.max(1, Math.floor(height * scale)) };
}
