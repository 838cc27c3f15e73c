import type { Call } from "../../contract/call.ts";
import { inputExcess, isRecord } from "../../contract/json.ts";
import type { Prefix } from "../../contract/model.ts";
import { keepStart } from "../../contract/text.ts";
import { validatorFor } from "../../schema/validator.ts";
import { mismatchIn } from "./matcher.ts";
import { type CallPattern, type Case, isCustom } from "./plan.ts";

export interface JudgeContext extends Pick<Prefix, "tools"> {
  readonly root: string;
}

/** Says why a reply's calls are the wrong choice, or returns undefined when they are right. */
export function judge(testCase: Case, calls: readonly Call[], context: JudgeContext): string | undefined {
  const { root } = context;
  const { expect, forbid, only, ordered } = testCase;
  const fits = (pattern: CallPattern, { name, input }: Call): boolean =>
    pattern.tool === name && !mismatchIn(pattern.input, input, root);

  const invalid = calls.map((call) => faultOf(call, context)).find(Boolean);
  if (invalid) return invalid;
  const forbidden = calls.find((call) => forbid.some((pattern) => fits(pattern, call)));
  if (forbidden) return `forbidden: ${shown(forbidden)}`;
  if (!expect) return undefined;

  const taken = matchPatterns(expect, calls, fits);
  const unmatched = calls.filter((call) => !taken.has(call));
  const met = new Set(taken.values());
  const unmet = expect.find((_, index) => !met.has(index));
  if (unmet) return missed(unmet, unmatched, root);
  if (unmatched[0] && (only || expect.length === 0)) return `not expected: ${shown(unmatched[0])}`;
  let next = 0;
  for (const call of calls) if (expect.slice(next, next + 1).some((pattern) => fits(pattern, call))) next++;
  return ordered && next < expect.length ? `out of order: ${calls.map(({ name }) => name).join(", ")}` : undefined;
}

/**
 * Finds a maximum matching of patterns to calls. With a greedy one, a loose pattern could take the only call that fits
 * a strict one.
 */
function matchPatterns(
  patterns: readonly CallPattern[],
  calls: readonly Call[],
  fits: (pattern: CallPattern, call: Call) => boolean,
): Map<Call, number> {
  const options = patterns.map((pattern) => calls.filter((call) => fits(pattern, call)));
  const taken = new Map<Call, number>();
  const place = (index: number, tried: Set<Call>): boolean =>
    (options[index] ?? []).some((call) => {
      if (tried.has(call)) return false;
      tried.add(call);
      const holder = taken.get(call);
      if (holder !== undefined && !place(holder, tried)) return false;
      taken.set(call, index);
      return true;
    });
  for (const index of patterns.keys()) place(index, new Set());
  return taken;
}

function missed({ tool, input }: CallPattern, unmatched: readonly Call[], root: string): string {
  const order = Object.keys(input);
  const [nearest] = unmatched
    .flatMap((call) => (call.name === tool && mismatchIn(input, call.input, root)) || [])
    .sort((a, b) => order.indexOf(b.name) - order.indexOf(a.name));
  if (!nearest) return `missing: ${tool}${order.length > 0 ? ` ${brief(input, asTyped)}` : ""}`;
  const { name, value } = nearest;
  return `${tool}: ${name} is ${value === undefined ? "left out" : brief(value)}, expected ${brief(input[name], asTyped)}`;
}

function faultOf({ name, input, toolset }: Call, { tools }: JudgeContext): string | undefined {
  const excess = inputExcess(input);
  if (excess) return `invalid input for ${name}: ${excess}`;
  if (toolset) return undefined;
  const tool = tools.find((it) => "name" in it && it.name === name);
  if (!tool) return `no such tool: ${name}`;
  if (!isCustom(tool)) return undefined;
  const [fault] = validatorFor(tool.input_schema)(input);
  return fault && `invalid input for ${name}: ${fault}`;
}

const shown = ({ name, input }: Call): string => `${name} ${brief(input)}`;

/** Prints a matcher as the suite's author typed it, so `{equals: 1.10}` is shown as `"1.10"`. */
function asTyped(_: string, value: unknown): unknown {
  if (!isRecord(value) || !("equals" in value)) return value;
  const { equals, raw, ...rest } = value;
  const typed = typeof equals === "number" && raw !== String(equals) ? (raw ?? equals) : equals;
  return Object.keys(rest).length === 0 ? typed : { equals: typed, ...rest };
}

const brief = (value: unknown, replacer?: typeof asTyped): string => keepStart(JSON.stringify(value, replacer), 160);
