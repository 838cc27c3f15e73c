import { groupBy } from "../../contract/collections.ts";
import type { Totals } from "../../contract/usage.ts";

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export const formatNumber = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

export function formatCount(count: number, noun: string, plural = `${noun}s`): string {
  return `${formatNumber(count)} ${count === 1 ? noun : plural}`;
}

/** Above 1 means that the model uses parallel calls. Null until a reply has had a call. */
export function callsPerReply({ calls, repliesWithCalls }: Pick<Totals, "calls" | "repliesWithCalls">): number | null {
  return repliesWithCalls === 0 ? null : calls / repliesWithCalls;
}

/** Says how often each word occurs, as in `38 done, 2 denied`. */
export function formatTally(words: readonly string[]): string {
  return [...groupBy(words, (word) => word)].map(([word, { length }]) => `${length} ${word}`).join(", ");
}

export const SANDBOX_MARK = " [sandbox]";

/** What follows the tool's name or the command, if the call runs in the sandbox. */
export const sandboxMark = ({ footprint }: { footprint?: { sandboxed?: true } }): string =>
  footprint?.sandboxed ? SANDBOX_MARK : "";

/** Rounds a count of tokens for a narrow column, as in `12.3k tokens`. */
export function formatTokens(count: number): string {
  if (count < 1000) return formatCount(count, "token");
  return count < 999_950 ? `${(count / 1000).toFixed(1)}k tokens` : `${(count / 1e6).toFixed(1)}M tokens`;
}

/** An ISO time or a timestamp as local date and time, such as `2026-03-01 14:05:09`. Sweden writes it that way. */
export const clockTime = (time: string | number): string => new Date(time).toLocaleString("sv-SE");

/** The lines of a titled list, or none if it has no items. */
export const section = (title: string, items: readonly string[]): string[] =>
  items.length > 0 ? [`${title}:`, ...items.map((item) => `  ${item}`)] : [];
