import { Chalk, type ChalkInstance } from "chalk";
import type { Line, Style } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";

export type Theme = "light" | "dark";

/** A background's exact colour, and the nearest of the 256 that every terminal has. */
type Tint = readonly [exact: string, nearest: number];

/** Turns a styled line into a string with escape sequences. */
export type Paint = (line: Line) => string;

/**
 * The dark theme uses the terminal's own colours. The light one cannot, because their yellow and cyan fade on white.
 */
export function painter(theme: Theme = themeOfTerminal()): Paint {
  const hasAllColours = /^(truecolor|24bit)$/.test(process.env.COLORTERM ?? "");
  const chalk = new Chalk({ level: process.env.NO_COLOR || isDumb() ? 0 : hasAllColours ? 3 : 2 });
  // A tint sets the text's colour too, so that it stays readable if the theme does not match the terminal.
  const tint = (dark: Tint, light: Tint): ChalkInstance => {
    const [exact, nearest] = theme === "dark" ? dark : light;
    return (hasAllColours ? chalk.bgHex(exact) : chalk.bgAnsi256(nearest)).ansi256(theme === "dark" ? 254 : 234);
  };
  const colour = (dark: ChalkInstance, light: number): ChalkInstance =>
    theme === "dark" ? dark : chalk.ansi256(light);
  const looks: Record<Style, ChalkInstance> = {
    bold: chalk.bold,
    italic: chalk.italic,
    underline: chalk.underline,
    strike: chalk.strikethrough,
    dim: colour(chalk.ansi256(245), 242),
    accent: colour(chalk.cyan, 25),
    good: colour(chalk.green, 28),
    bad: colour(chalk.redBright, 160),
    warn: colour(chalk.yellow, 130),
    code: colour(chalk.ansi256(110), 90),
    keyword: colour(chalk.ansi256(183), 90),
    string: colour(chalk.ansi256(186), 94),
    literal: colour(chalk.ansi256(216), 24),
    name: colour(chalk.ansi256(117), 25),
    comment: colour(chalk.ansi256(248), 241),
    added: tint(["#12301c", 22], ["#e0f8e4", 194]),
    addedWord: tint(["#1f6b36", 28], ["#9be6ad", 120]).bold,
    removed: tint(["#3a171a", 52], ["#ffe8e6", 224]),
    removedWord: tint(["#8c2a2e", 124], ["#ffb3ae", 217]).bold,
  };
  return (line) =>
    line
      .map(({ text, styles }) => styles.reduce((styled, style) => looks[style](styled), text))
      .join("")
      .trimEnd();
}

/** Terminals that set COLORFGBG end it with the background's colour number. */
function themeOfTerminal(): Theme {
  return /;(7|15)$/.test(process.env.COLORFGBG ?? "") ? "light" : "dark";
}
