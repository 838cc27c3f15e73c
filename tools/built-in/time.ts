import * as z from "zod";
import { attempt } from "../../src/contract/errors.ts";
import { builtInTool } from "../common/built-in-tool.ts";

export const getTime = builtInTool({
  name: "get_time",
  description:
    "Returns the current date, time, weekday and UTC offset in a time zone. Use it whenever an answer depends on today's date or the time somewhere. Do not use it for date arithmetic, which add_duration does. timezone is an IANA name, or local for the user's own.",
  input: { timezone: z.string().min(1).describe("Such as Asia/Seoul, UTC or local") },
  touches: "nothing",
  observesOnly: true,
  declare: ({ timezone }) => ({ summary: timezone, footprint: { reads: [] } }),
  async run({ timezone }) {
    const { Temporal } = await import("temporal-polyfill");
    try {
      const time = Temporal.Now.zonedDateTimeISO(timezone === "local" ? undefined : timezone);
      const stamp = time.toString({ smallestUnit: "second", timeZoneName: "never" });
      return `${stamp} (${time.toLocaleString("en-US", { weekday: "long" })}, ${time.timeZoneId})`;
    } catch {
      throw new Error(`"${timezone}" is not a time zone. Use an IANA name such as Asia/Seoul or America/New_York.`);
    }
  },
});

const UNITS = ["seconds", "minutes", "hours", "days", "weeks", "months", "years"] as const;

export const addDuration = builtInTool({
  name: "add_duration",
  description:
    "Adds an amount of time to a date and returns the new date with its weekday. Use it for any calendar arithmetic rather than counting days yourself. Do not use it to learn today's date, which get_time gives. A negative amount goes back, and a day that the new month lacks becomes its last day.",
  input: {
    date: z.string().describe("ISO 8601: 2025-03-12, 2025-03-12T09:30, or with a zone, 2025-03-12T09:30[Asia/Seoul]"),
    amount: z.int().describe("How many units to add"),
    unit: z.enum(UNITS).describe("The unit of amount"),
  },
  touches: "nothing",
  observesOnly: true,
  declare: ({ date, amount, unit }) => ({
    summary: `${date} ${amount < 0 ? "-" : "+"} ${Math.abs(amount)} ${unit}`,
    footprint: { reads: [] },
  }),
  async run({ date, amount, unit }) {
    const { Temporal } = await import("temporal-polyfill");
    const text = date.trim();
    const hasTime = /\d[T ]\d/i.test(text);
    const offset = hasTime ? /(Z|[+-]\d\d(:?\d\d)?)$/i.exec(text)?.[0] : undefined;
    const start = attempt(() => {
      if (text.endsWith("]")) return Temporal.ZonedDateTime.from(text);
      if (offset) return Temporal.Instant.from(text).toZonedDateTimeISO(text);
      const needsTime = hasTime || UNITS.indexOf(unit) < UNITS.indexOf("days");
      return needsTime ? Temporal.PlainDateTime.from(text) : Temporal.PlainDate.from(text);
    });
    if (!start) throw new Error(`"${date}" is not a valid date. Write it as 2025-03-12 or 2025-03-12T09:30.`);
    const end = start.add({ [unit]: amount });
    const stamp = offset ? end.toString().replace(/\[.*\]$/, "") : end.toString();
    return `${stamp} (${Temporal.PlainDate.from(end).toLocaleString("en-US", { weekday: "long" })})`;
  },
});
