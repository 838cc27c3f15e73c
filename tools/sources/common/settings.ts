import { RATE, type ToolSettings } from "../../../src/config/tool-schema.ts";
import type { ToolLimits } from "../../../src/contract/tool.ts";
import { schedulingText } from "./scheduling.ts";
import type { UserTool } from "./source.ts";

type Traits = Pick<
  UserTool,
  "touches" | "scheduling" | "observesOnly" | "limits" | "approval" | "outlastsInterrupt" | "each" | "strict"
>;

/** What the config's words for a tool come to. */
export function fieldsFromSettings(conduct: ToolSettings): Traits {
  const { reads, writes, concurrency, rate, max_failures, approval, each, strict } = conduct;
  const list = (verb: string, resources?: readonly string[]): string[] =>
    resources ? [`${verb} ${resources.map((it) => (it === "*" ? "everything" : it)).join(", ") || "nothing"}`] : [];
  const declared = [...list("writes", writes), ...list("reads", reads?.length === 0 ? undefined : reads)];
  return {
    touches: reads || writes ? declared.join("; ") || "reads every path" : "unknown",
    scheduling: schedulingText(conduct),
    observesOnly: reads !== undefined && writes === undefined,
    limits: { concurrency, maxFailures: max_failures, rate: rateOf(rate) },
    outlastsInterrupt: true,
    approval,
    each,
    strict,
  };
}

function rateOf(text = ""): ToolLimits["rate"] {
  const [, calls, amount = 1, unit = ""] = RATE.exec(text) ?? [];
  const seconds = unit.startsWith("h") ? 3600 : unit.startsWith("m") ? 60 : 1;
  return calls ? { calls: Number(calls), perMs: Number(amount) * seconds * 1000 } : undefined;
}
