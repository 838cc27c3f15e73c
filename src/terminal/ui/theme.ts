import { Chalk, type ChalkInstance } from "chalk";
import type { Line, Style } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";

export type Theme = "light" | "dark";

/** Turns a styled line into a string with escape sequences. */
export type Paint = (line: Line) => string;

/**
 * The dark theme uses the terminal's own colours. The light one cannot, because their yellow and cyan fade on white.
 */
export function painter(theme: Theme = themeOfTerminal()): Paint {
  const chalk = new Chalk({ level: process.env.NO_COLOR || isDumb() ? 0 : 2 });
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
