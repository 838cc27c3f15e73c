import * as z from "zod";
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
