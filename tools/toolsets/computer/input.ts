import { setTimeout as sleep } from "node:timers/promises";
import type { BetaComputerLeftClickDragInput, BetaComputerLeftClickInput } from "@anthropic-ai/sdk/resources/beta";
import { type Chord, isCharacter, parseKeys } from "../common/inputs.ts";
import { moveCommand, runOn, xdotool } from "./display.ts";

/** X11 counts each direction of the wheel as a button. */
const BUTTONS = { left: 1, middle: 2, right: 3, wheel_up: 4, wheel_down: 5, wheel_left: 6, wheel_right: 7 };
/** How long a window gets to read a key before that key is bound to another character. */
const READ_MS = 600;
/** An interrupt takes effect between runs of xdotool. */
const MAX_RUN_LENGTH = 60;

export async function click(
  display: string,
  { coordinate, text }: BetaComputerLeftClickInput,
  button: keyof typeof BUTTONS,
  times: number,
): Promise<void> {
  const move = coordinate ? [await moveCommand(display, coordinate)] : [];
  await holding(display, text, () =>
    xdotool(display, ...move, `click --repeat ${times} --delay 30 ${BUTTONS[button]}`),
  );
}

export async function drag(display: string, input: BetaComputerLeftClickDragInput): Promise<void> {
  const { start_coordinate: from, coordinate: to, text } = input;
  // Many programs begin a drag only at the first move, and need another to find where it ends.
  const halfway = from.map((at, axis) => (at + (to[axis] ?? at)) / 2);
  const moveTo = (point: readonly number[]): Promise<string> => moveCommand(display, point);
  const steps = [await moveTo(from), "mousedown 1", await moveTo(halfway), await moveTo(to), "mouseup 1"];
  await holding(display, text, () => xdotool(display, ...steps.flatMap((step) => [step, "sleep 0.05"])));
}

/**
 * Types any text. For a character that is not on the keyboard, xdotool binds a spare key for a few milliseconds,
 * and a busy window then reads the wrong syllable or none. So spare keys are bound here, and stay bound for longer.
 */
export async function typeText(display: string, text: string, signal: AbortSignal): Promise<void> {
  const characters = [...text.replace(/\r\n?/g, "\n")];
  if (characters.every(isOnKeyboard)) return typeKeys(display, characters.map(keysymOf), signal);
  const spare = await spareKeys(display);
  try {
    for (const { piece, special } of piecesOf(characters, spare.length)) {
      signal.throwIfAborted();
      // The keysym is given twice, or X11 would take a capital for the shifted form of a small letter.
      const bindings = special.map(keysymOf).map((keysym, index) => `keycode ${spare[index]} = ${keysym} ${keysym}\n`);
      await runOn(display, "xmodmap", ["-"], bindings.join(""));
      const keys = piece.map((character) => spare[special.indexOf(character)] ?? keysymOf(character));
      await typeKeys(display, keys, signal).finally(() => sleep(READ_MS));
    }
  } finally {
    await runOn(display, "xmodmap", ["-"], spare.map((code) => `keycode ${code} =\n`).join(""));
  }
}

async function typeKeys(display: string, keys: readonly string[], signal: AbortSignal): Promise<void> {
  for (let start = 0; start < keys.length; start += MAX_RUN_LENGTH) {
    signal.throwIfAborted();
    await xdotool(display, `key --clearmodifiers ${keys.slice(start, start + MAX_RUN_LENGTH).join(" ")}`);
  }
}

/** Splits a text so that no piece has more special characters, which are not on the keyboard, than there are spare keys. */
function* piecesOf(characters: readonly string[], spare: number): Generator<{ piece: string[]; special: string[] }> {
  const piece: string[] = [];
  const special: string[] = [];
  for (const character of characters) {
    if (!isOnKeyboard(character) && !special.includes(character)) {
      if (special.length === spare) yield { piece: piece.splice(0), special: special.splice(0) };
      special.push(character);
    }
    piece.push(character);
  }
  yield { piece, special };
}

async function spareKeys(display: string): Promise<string[]> {
  const map = (await runOn(display, "xmodmap", ["-pke"])).toString();
  // xdotool would take a one-digit code for that digit's key.
  const codes = map.match(/(?<=^keycode +)\d{2,}(?= = *$)/gm);
  if (codes) return codes;
  throw new Error(
    `Nothing was typed: the keyboard of ${display} has no spare key for text outside ASCII. The user can reset it with setxkbmap.`,
  );
}

export async function pressKeys(display: string, text: string, times: number): Promise<void> {
  await xdotool(display, ...Array(times).fill(`key ${parseKeys(text).map(spell).join(" ")}`));
}

/** Holds keys down during `work`, and lets go however that ends. */
export async function holding(
  display: string,
  keys: string | null | undefined,
  work: () => Promise<unknown>,
): Promise<void> {
  const chord = keys && spell(parseKeys(keys).flat());
  if (chord) await xdotool(display, `keydown ${chord}`);
  await work().finally(() => chord && xdotool(display, `keyup ${chord}`));
}

const spell = (chord: Chord): string => chord.map(({ x11 }) => (isCharacter(x11) ? keysymOf(x11) : x11)).join("+");

const isOnKeyboard = (character: string): boolean => /[ -~\n\t]/.test(character);

// A character is sent as a number, so that xdotool never reads text as a command, an option or a variable.
function keysymOf(character: string): string {
  if (character === "\n") return "Return";
  if (character === "\t") return "Tab";
  const point = character.codePointAt(0) ?? 0;
  return `0x${(point < 0x100 ? point : 0x1000000 + point).toString(16)}`;
}
