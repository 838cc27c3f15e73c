import type { Emit, Warn } from "../../contract/event.ts";
import { formatDuration } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";

export const printWarning: Warn = (text) => void process.stderr.write(`${visibleLine(text)}\n`);

/** For commands without live status: warnings and waits go to stderr. */
export const printNotices: Emit = (event) => {
  if (event.type === "notice") printWarning(event.text);
  if (event.type === "retry") printWarning(`${event.reason}. Trying again in ${formatDuration(event.waitMs)}.`);
};
