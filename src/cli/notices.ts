import type { Emit } from "../contract/event.ts";
import { formatDuration } from "../view/format.ts";
import { visibleLine } from "../view/visible.ts";

/** For commands without live status: warnings and waits go to stderr. */
export const printNotices: Emit = (event) => {
  const say = (text: string): void => void process.stderr.write(`${visibleLine(text)}\n`);
  if (event.type === "notice") say(event.text);
  if (event.type === "retry") say(`${event.reason}. Trying again in ${formatDuration(event.waitMs)}.`);
};
