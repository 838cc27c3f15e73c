import { type Call, failure, type Result, success } from "../../contract/call.ts";
import { isRecord } from "../../contract/json.ts";
import type { Tool } from "../../contract/tool.ts";

export const QUESTION = "What's the weather in SF and NYC, and what time is it there?";

const CANNED = [
  {
    name: "get_weather",
    description: "Returns the current weather in one place. Use it when asked about conditions there now.",
    argument: "location",
    meaning: "A city and its state or country, such as San Francisco, CA",
    answer: (place: string): string =>
      /new york|nyc/i.test(place) ? `${place}: 45°F, clear` : `${place}: 68°F, partly cloudy`,
  },
  {
    name: "get_time",
    description: "Returns the current time in one time zone. Use it when asked what time it is somewhere.",
    argument: "timezone",
    meaning: "An IANA name, such as America/New_York",
    answer: (zone: string): string => (/new.york|eastern|e[sd]t/i.test(zone) ? `${zone}: 5:30 PM` : `${zone}: 2:30 PM`),
  },
];

/** These tools are strict like the agent's own, so that a server without strict tools fails the probe too. */
export const CANNED_TOOLS: Tool[] = CANNED.map(({ name, description, argument, meaning }) => ({
  name,
  description,
  inputSchema: {
    type: "object",
    properties: { [argument]: { type: "string", description: meaning } },
    required: [argument],
    additionalProperties: false,
  },
  strict: true,
  origin: "check",
  touches: "nothing",
  prepare: (input) => ({
    kind: "runnable",
    summary: "",
    footprint: { reads: [] },
    run: async () => cannedResult({ name, input }),
  }),
}));

export function cannedResult({ name, input }: Pick<Call, "name" | "input">): Result {
  const tool = CANNED.find((it) => it.name === name);
  if (!tool) return failure(`There is no tool named ${name}. Use get_weather or get_time.`);
  const value = isRecord(input) ? input[tool.argument] : undefined;
  if (typeof value !== "string" || !value.trim()) return failure(`${name} needs ${tool.argument}, as a string.`);
  return success(`${tool.answer(value)} (canned test data, not a real reading)`);
}
