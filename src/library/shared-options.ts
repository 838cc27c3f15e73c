import { setMaxListeners } from "node:events";
import * as z from "zod";
import { parseFields } from "../../tools/sources/defined/tool.ts";
import { count } from "../config/tool-schema.ts";
import { messageOf, UsageError } from "../contract/errors.ts";
import { STRATEGIES } from "../contract/footprint.ts";
import type { AgentEvent, Approve } from "./types.ts";

const callback = <Signature>() => z.custom<Signature>((value) => typeof value === "function", "must be a function.");

export const abortSignal = z.custom<AbortSignal>((value) => value instanceof AbortSignal, "must be an AbortSignal.");

/** The options that `runBatch` and `createAgent` share. */
export const sharedOptions = z.object({
  tools: z.array(z.unknown()),
  approve: callback<Approve>(),
  signal: abortSignal,
  onEvent: callback<(event: AgentEvent) => unknown>(),
  strategy: z.enum(STRATEGIES),
  concurrency: count,
  cwd: z.string(),
  programs: z.boolean(),
});

/** A JavaScript caller has no compiler to catch a misspelt `deny` or `readOnly`, so an unknown option is an error. */
export function parseOptions<Schema extends z.ZodType>(
  caller: string,
  schema: Schema,
  options: unknown,
): z.output<Schema> {
  try {
    return parseFields(schema, options);
  } catch (error) {
    throw new UsageError(`${caller}: ${messageOf(error)}`);
  }
}

/** Joins signals without adding listeners to them. Node would print a warning if many runs listened to one signal. */
export function anySignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  const joined = AbortSignal.any(signals.filter((signal) => signal !== undefined));
  setMaxListeners(0, joined);
  sources.set(joined, signals);
  return joined;
}

/** Node holds the sources of a joined signal weakly, and an `AbortSignal.timeout()` that is collected never fires. */
const sources = new WeakMap<AbortSignal, unknown>();
