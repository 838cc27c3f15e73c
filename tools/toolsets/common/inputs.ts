import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { messageOf } from "../../../src/contract/errors.ts";

/** One key, as X11 and as Playwright name it. A character is its own name in both. */
export interface KeyNames {
  readonly x11: string;
  readonly web: string;
}

/** Keys that are held down together, in the order that they are pressed. */
export type Chord = readonly KeyNames[];

/** Reads `ctrl+a Delete`: chords apart by spaces, keys joined by `+`, names in any letter case. Throws on an unknown key. */
export function parseKeys(text: string): Chord[] {
  if (text === " ") return parseKeys("space");
  return text
    .trim()
    .replace(/(?<=ctrl|control|shift|alt|cmd|super|meta) \+ (?=\S)/gi, "+")
    .split(/\s+/)
    .map((chord) => {
      const names = chord.split(/(?<=[^+])\+/);
      // In ctrl+S the capital is only a way of writing: it does not add Shift.
      return names.map((name) => keyNamed(names.length > 1 ? name.toLowerCase() : name));
    });
}

export const isCharacter = (name: string): boolean => [...name].length === 1;

function keyNamed(name: string): KeyNames {
  const key = isCharacter(name) ? { x11: name, web: name } : NAMED.get(spelling(name));
  if (key) return key;
  throw new Error(
    `there is no key named ${JSON.stringify(name)}. Use a character or a name such as Return, Tab, Escape, Page_Down, F5 or ctrl+a. For text, use type.`,
  );
}

const spelling = (name: string): string => name.toLowerCase().replace(/[_-]/g, "");

/** X11's name, Playwright's, and others that people use. */
const NAMES: readonly (readonly [string, string, ...string[]])[] = [
  ["Control_L", "Control", "ctrl", "control_r"],
  ["Shift_L", "Shift", "shift_r"],
  ["Alt_L", "Alt", "option", "alt_r"],
  ["Super_L", "ControlOrMeta", "super", "cmd", "command", "meta", "win", "windows"],
  ["Return", "Enter"],
  ["KP_Enter", "NumpadEnter"],
  ["Escape", "Escape", "esc"],
  ["BackSpace", "Backspace"],
  ["Delete", "Delete", "del"],
  ["Page_Up", "PageUp", "pgup", "prior"],
  ["Page_Down", "PageDown", "pgdn", "next"],
  ["Caps_Lock", "CapsLock"],
  ["Num_Lock", "NumLock"],
  ["Menu", "ContextMenu"],
  ["Print", "PrintScreen"],
  ["space", "Space", "spacebar"],
  ...["Tab", "Home", "End", "Insert", "Pause", "Hangul"].map((name) => [name, name] as const),
  ...["Up", "Down", "Left", "Right"].map((name) => [name, `Arrow${name}`] as const),
  ...Array.from({ length: 12 }, (_, index) => [`F${index + 1}`, `F${index + 1}`] as const),
  ...Array.from({ length: 10 }, (_, digit) => [`KP_${digit}`, `Numpad${digit}`] as const),
  ...Object.entries({ plus: "+", minus: "-", equal: "=", comma: ",", period: ".", slash: "/", backslash: "\\" }),
  ...Object.entries({ semicolon: ";", apostrophe: "'", grave: "`", bracketleft: "[", bracketright: "]" }),
];

const NAMED = new Map(
  NAMES.flatMap(([x11, web, ...others]) => [x11, web, ...others].map((name) => [spelling(name), { x11, web }])),
);

export const pixel = z.number().min(0);
export const direction = z.enum(["up", "down", "left", "right"]);
export const repeat = z.int().min(1).max(100).nullish();

export const region = z
  .tuple([pixel, pixel, pixel, pixel])
  .refine(([x0, y0, x1, y1]) => x1 - x0 >= 1 && y1 - y0 >= 1, "Expected [x0, y0, x1, y1] with x0 < x1 and y0 < y1");

export const keys = z.string().superRefine((text, context) => {
  try {
    parseKeys(text);
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

/** Keys to hold during a click. Models send an empty string for none. */
export const heldKeys = z.preprocess((text) => text || undefined, keys.optional());

export interface PixelSize {
  readonly width: number;
  readonly height: number;
}

export function checkInside({ width, height }: PixelSize, x: number, y: number): void {
  if (x > width || y > height) throw new Error(`(${x}, ${y}) is outside the screenshot, which is ${width}x${height}.`);
}

export const CLICKS = [
  { name: "left_click", verb: "Click", button: "left", times: 1 },
  { name: "right_click", verb: "Right-click", button: "right", times: 1 },
  { name: "middle_click", verb: "Middle-click", button: "middle", times: 1 },
  { name: "double_click", verb: "Double-click", button: "left", times: 2 },
  { name: "triple_click", verb: "Triple-click", button: "left", times: 3 },
] as const;

export const wait = ({ duration }: { duration: number }, signal: AbortSignal): Promise<void> =>
  sleep(duration * 1000, undefined, { signal });
