import type { Resolved } from "../../../src/config/config.ts";
import { keyOf } from "../../../src/config/faults.ts";
import { textsOf } from "../../../src/config/template.ts";
import { RATE, type ToolSettings, templateFaults } from "../../../src/config/tool-schema.ts";
import type { Footprint } from "../../../src/contract/footprint.ts";
import { isRecord } from "../../../src/contract/json.ts";
import { type RunnableCall, type Tool, type ToolLimits, ToolUsage } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import { foldResults } from "../../common/fold.ts";
import { invalidInput } from "../../common/invalid-input.ts";
import { footprintOf } from "./footprint.ts";
import { checkInput, type Input, renamed, summaryOf, type ToolSchema, withDefaults } from "./input.ts";

/** A tool of the user's, before `each` has been applied to it. */
export interface UserTool extends Tool {
  /** The input for which the model passes a list. */
  readonly each?: string;
}

/** A module or an MCP server. It needs time to start before it can list its tools, and it has to be closed. */
export interface ToolSource {
  readonly name: string;
  readonly spec: Resolved<object>;
  /** Resolves once it is up or has failed. It never rejects. */
  readonly started: Promise<void>;
  readonly tools: readonly UserTool[];
  close(): Promise<void>;
}

export interface SourceContext {
  warn(text: string): void;
  /** A source calls this when its list of tools has changed. */
  changed(): void;
}

/** What sets a script, a defined tool and a server's tool apart. */
interface ToolParts extends Pick<Tool, "name" | "description" | "origin" | "server" | "whyCannotStart"> {
  readonly schema: ToolSchema;
  readonly settings: ToolSettings & { readonly hasFootprint?: boolean };
  /** The files of the tool's code. */
  readonly files: readonly string[];
  /** Gets a valid input, as it was given and filled with its defaults, and the footprint that the settings give it. */
  plan(call: { given: Input; filled: Input; footprint: Footprint }): Promise<CallPlan>;
}

type CallPlan = Pick<RunnableCall, "run"> & Partial<RunnableCall>;

/** Makes a tool of the user's. It applies the settings that they all share, and throws if one names no input. */
export function userTool({ schema, settings, files, plan, ...fields }: ToolParts): UserTool {
  const { reads, writes, concurrency, rate, max_failures, approval, each, strict, hasFootprint } = settings;
  const names = Object.keys(propertiesOf(schema.flat));
  const [fault] = templateFaults(settings, names);
  if (fault) throw new Error(`${fields.server ? "in the config, " : ""}${keyOf(fault.path)}: ${fault.message}`);
  return {
    ...fields,
    inputSchema: schema.sent,
    touches: hasFootprint ? "as its footprint function says" : touchesText(settings),
    footprintVaries: hasFootprint,
    declaredResources: [...(writes ?? []), ...(reads ?? [])],
    scheduling: (hasFootprint ? sharingText("a resource") : overlapText(settings)) + limitsText(settings),
    observesOnly: reads !== undefined && writes === undefined,
    limits: { concurrency, maxFailures: max_failures, rate: parseRate(rate) },
    usage: new ToolUsage(),
    outlastsInterrupt: true,
    approval,
    each,
    strict,
    async prepare(raw) {
      const given = checkInput(fields.name, isRecord(raw) ? renamed(raw, schema.originalNames) : raw, schema.validate);
      const filled = withDefaults(given, schema.flat);
      const footprint = footprintOf(settings, files, { names, input: filled });
      const summary = summaryOf(given, schema.flat, each);
      return { kind: "runnable", summary, footprint, ...(await plan({ given, filled, footprint })) };
    },
  };
}

function touchesText({ reads, writes }: ToolSettings): string {
  if (!reads && !writes) return "unknown";
  const list = (resources: string[]): string => resources.map((it) => (it === "*" ? "everything" : it)).join(", ");
  const parts = [writes && `writes ${list(writes) || "nothing"}`, reads?.length && `reads ${list(reads)}`];
  return parts.filter(Boolean).join("; ") || "reads every path";
}

/** Tells the model a tool's limits. It follows the sentences about which calls overlap. */
function limitsText({ concurrency, rate, max_failures }: ToolSettings): string {
  const limits = [
    concurrency && `${concurrency} at a time`,
    rate && `at most ${rate}`,
    max_failures && `after ${max_failures} failed in a turn, the rest are skipped`,
  ].filter(Boolean);
  return limits.length > 0 ? ` Limits: ${limits.join("; ")}.` : "";
}

function overlapText({ reads, writes }: ToolSettings): string {
  if (writes ? writes.includes("*") : !reads) return "Each call runs alone.";
  if (!writes?.length) return "Its calls overlap with each other.";
  if (writes.some((it) => !it.includes("{"))) return "Its calls run one at a time, and a failure skips the later ones.";
  return sharingText(writes.join(" or "));
}

const sharingText = (resource: string): string =>
  `Calls that share ${resource} run in order, and a failure skips the later ones. Its other calls overlap, and go on after a failure.`;

function parseRate(text = ""): ToolLimits["rate"] {
  const [, calls, amount = 1, unit = ""] = RATE.exec(text) ?? [];
  const seconds = { h: 3600, m: 60 }[unit.charAt(0)] ?? 1;
  return calls ? { calls: Number(calls), perMs: Number(amount) * seconds * 1000 } : undefined;
}

const LIST_TEXT =
  "The items of one list run together. A later call to a tool that takes a list waits for them, and is skipped if one failed.";

/** Changes the tool's `each` input into a list. Every value becomes a call of its own. */
export function withEach(tool: UserTool): Tool {
  const { name, each, inputSchema } = tool;
  const properties = propertiesOf(inputSchema);
  const one = each === undefined ? undefined : properties[each];
  if (each === undefined || !isRecord(one)) return tool;
  const { default: fallback, description, ...items } = one;
  const list = {
    type: "array",
    items,
    minItems: 1,
    description: `A list, with one call made for each item.${description ? ` Each item: ${description}` : ""}`,
    ...(fallback !== undefined && { default: [fallback] }),
  };
  return {
    ...tool,
    takesList: true,
    scheduling: `${tool.scheduling} ${LIST_TEXT}`,
    inputSchema: { ...inputSchema, properties: { ...properties, [each]: list } },
    prepare(raw) {
      const values = isRecord(raw) ? raw[each] : undefined;
      if (!isRecord(raw) || !Array.isArray(values)) return tool.prepare(raw);
      if (values.length === 0) throw invalidInput(name, [`${each}: the list is empty`]);
      const label = ["output", "is_error", "images"].includes(each) ? "value" : each;
      return {
        kind: "fan-out",
        list: "step",
        summary: `${values.length} × ${each}: ${textsOf(values.slice(0, 3)).join(", ")}${values.length > 3 ? ", …" : ""}`,
        children: values.map((value) => {
          const input = { ...raw, [each]: value };
          return { name, input, prepare: () => tool.prepare(input) };
        }),
        fold(results) {
          const labels = values.map((value) => ({ [label]: value }));
          const content = foldResults(labels, results);
          // The API refuses images in an error, so a result that has images is never marked as one.
          return { content, isError: content.length === 1 && results.some(({ isError }) => isError) };
        },
      };
    },
  };
}
