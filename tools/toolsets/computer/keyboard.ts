import { setTimeout as sleep } from "node:timers/promises";
import { type Chord, isCharacter, parseKeys } from "../common/inputs.ts";
import { type X11Display, xdotool } from "./display.ts";

/** How long a window gets to read a key before that key is bound to another character. */
const READ_MS = 600;
/** An interrupt takes effect between runs of xdotool. */
const MAX_RUN_LENGTH = 60;

/**
 * Types any text. For a character that is not on the keyboard, xdotool binds a spare key for a few milliseconds,
 * and a busy window then reads the wrong syllable or none. So spare keys are bound here, and stay bound for longer.
 */
export async function typeText(display: X11Display, text: string, signal?: AbortSignal | null): Promise<void> {
  const characters = [...text.replace(/\r\n?/g, "\n")];
  const spare = characters.every(isOnKeyboard) ? [] : await spareKeys(display);
  const bound = new Map<string, number>();
  let isChanged = false;
  try {
    for (const run of runsOf(characters, spare.length)) {
      signal?.throwIfAborted();
      const needed = [...new Set(run.filter((character) => !isOnKeyboard(character)))];
      const unbound = needed.filter((character) => !bound.has(character));
      if (bound.size + unbound.length > spare.length) {
        await sleep(READ_MS);
        bound.clear();
      }
      const lines = needed.flatMap((character) => {
        const code = spare[bound.size];
        if (bound.has(character) || code === undefined) return [];
        bound.set(character, code);
        // The keysym is given twice, or X11 would take a capital for the shifted form of a small letter.
        return `keycode ${code} = ${keysymOf(character)} ${keysymOf(character)}\n`;
      });
      isChanged ||= lines.length > 0;
      if (lines.length > 0) await display.run("xmodmap", ["-"], lines.join(""));
      const keys = run.map((character) => bound.get(character) ?? keysymOf(character));
      await xdotool(display, `key --clearmodifiers ${keys.join(" ")}`);
    }
  } finally {
    if (isChanged) {
      await sleep(READ_MS);
      await display.run("xmodmap", ["-"], spare.map((code) => `keycode ${code} =\n`).join(""));
    }
  }
}

export async function pressKeys(display: X11Display, text: string, times: number): Promise<void> {
  await xdotool(display, ...Array(times).fill(`key ${parseKeys(text).map(spell).join(" ")}`));
}

/** Holds keys down during `work`, and lets go however that ends. */
export async function holding(
  display: X11Display,
  text: string | null | undefined,
  work: () => Promise<unknown>,
): Promise<void> {
  const chord = text && spell(parseKeys(text).flat());
  if (chord) await xdotool(display, `keydown ${chord}`);
  try {
    await work();
  } finally {
    if (chord) await xdotool(display, `keyup ${chord}`);
  }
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

async function spareKeys(display: X11Display): Promise<number[]> {
  const map = (await display.run("xmodmap", ["-pke"])).toString();
  // xdotool would take a one-digit code for that digit's key.
  const codes = [...map.matchAll(/^keycode +(\d{2,}) = *$/gm)].map(([, code]) => Number(code));
  if (codes.length > 0) return codes;
  throw new Error(
    `Nothing was typed: the keyboard of ${display.name} has no spare key for text outside ASCII. The user can reset it with setxkbmap.`,
  );
}

/** Pieces of the text that each need no more spare keys than there are. */
function* runsOf(characters: readonly string[], spare: number): Generator<string[]> {
  let run: string[] = [];
  const special = new Set<string>();
  for (const character of characters) {
    const isNew = !isOnKeyboard(character) && !special.has(character);
    if (run.length === MAX_RUN_LENGTH || (isNew && special.size === spare)) {
      yield run;
      run = [];
      special.clear();
    }
    run.push(character);
    if (!isOnKeyboard(character)) special.add(character);
  }
  if (run.length > 0) yield run;
}
