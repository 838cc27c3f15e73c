import { type Fields, fieldsOf, isRecord } from "../../../contract/json.ts";
import { EFFORTS, MAX_BYTES_PER_TOKEN } from "../../../contract/model.ts";
import { factsOf, modelNameIn } from "../../../model/models.ts";
import { type Findings, quoted } from "./findings.ts";
import { isThinking, type SavedBlock } from "./saved-message.ts";

/** What a model accepts in a request. */
export interface Capabilities {
  readonly thinking: readonly string[];
  readonly efforts: readonly string[];
  readonly maxOutputTokens: number;
  readonly contextWindow: number;
  readonly forceable: boolean;
  readonly sampling: boolean;
  readonly prefill: boolean;
  readonly toolsets: boolean;
}

/** Returns undefined for an unknown model, so that the rules that depend on the model are skipped. */
export function capabilitiesOf(model: string): Capabilities | undefined {
  const { thinkingTypes: thinking, contextWindow, unforceable } = factsOf(model);
  if (!thinking) return undefined;
  const version = Number(modelNameIn(model).split("-").slice(1).join("."));
  return {
    thinking,
    efforts: version < 4.6 ? [] : EFFORTS.filter((effort) => effort !== "xhigh" || version > 4.6),
    maxOutputTokens: version < 4.6 ? 64_000 : 128_000,
    contextWindow,
    forceable: !unforceable,
    sampling: version < 4.7,
    prefill: version < 4.6,
    toolsets: version >= 4.8,
  };
}

const NOT_NULLABLE =
  "system tools tool_choice thinking output_config temperature top_p top_k stop_sequences metadata".split(" ");
const FIELDS = [
  ...NOT_NULLABLE,
  ..."model messages max_tokens stream cache_control container diagnostics inference_geo service_tier speed".split(" "),
  ..."billing_policy compaction context_management fallback_credit_token fallbacks".split(" "),
  ..."mcp_servers output_format resumption server_timeout_minutes thread".split(" "),
  // A saved call to an SDK may have these, which never reach the body.
  ..."betas user_profile_id workspace_id anthropic_version anthropic_beta extra_headers extra_body timeout".split(" "),
  // `checkParallelFlag` reports these two.
  "disable_parallel_tool_use",
  "parallel_tool_calls",
];
const MAX_BYTES = 32 * 1024 * 1024;

/** Checks the top-level fields. A body without a model is treated as an excerpt, which may have any other field. */
export function checkEnvelope(body: Fields, found: Findings): void {
  for (const name of NOT_NULLABLE.filter((it) => body[it] === null)) {
    found.fix("null-field", name, `\`${name}\` cannot be null.`, "Leave it out.");
    delete body[name];
  }
  if (body.model === undefined) return;
  const refuse = found.error.bind(found, "setting");
  for (const name of Object.keys(body).filter((it) => !FIELDS.includes(it)))
    found.error(
      "unknown-field",
      name,
      `A request takes no \`${name}\`.`,
      name === "effort" ? "Move it into output_config." : "Remove it.",
    );
  if (typeof body.model !== "string" || !body.model) refuse("model", "The model has no name.", "Give its id.");
  if (!Number.isInteger(body.max_tokens) || Number(body.max_tokens) < 0)
    refuse("max_tokens", `max_tokens is ${quoted(body.max_tokens)}.`, "Give a whole number, such as 16000.");
  if (body.compaction && body.context_management)
    refuse("compaction", "compaction and context_management exclude each other.", "Keep one.");
}

/** Checks the settings whose rules depend on the model. */
export function checkSettings(body: Fields, model: Capabilities | undefined, found: Findings): void {
  const refuse = found.error.bind(found, "setting");
  const { type, budget_tokens } = fieldsOf(body.thinking);
  const { effort } = fieldsOf(body.output_config);
  const budget = Number(budget_tokens);
  if (type === "enabled" && (!(budget >= 1024) || budget >= Number(body.max_tokens)))
    refuse(
      "thinking.budget_tokens",
      `The budget is ${quoted(budget_tokens)}.`,
      "Use at least 1024, and less than max_tokens.",
    );
  if (!model) return;

  for (const name of model.sampling ? [] : ["temperature", "top_p", "top_k"].filter((it) => it in body)) {
    found.fix("setting", name, `This model takes no ${name}.`, "Remove it.");
    delete body[name];
  }
  if (Number(body.max_tokens) > model.maxOutputTokens)
    refuse("max_tokens", `This model writes at most ${model.maxOutputTokens} tokens.`, "Lower max_tokens.");
  if (body.thinking !== undefined && !model.thinking.includes(String(type)))
    refuse(
      "thinking.type",
      `This model takes no thinking of type ${quoted(type)}.`,
      `Use ${model.thinking.join(" or ")}, or leave \`thinking\` out.`,
    );
  const mustThink = modelNameIn(String(body.model)) === "opus-5" && (effort === "xhigh" || effort === "max");
  if (type === "disabled" && mustThink)
    refuse(
      "thinking.type",
      `This model has to think at effort ${effort}.`,
      "Leave `thinking` out, or lower the effort.",
    );
  if (effort && !model.efforts.includes(String(effort)))
    refuse(
      "output_config.effort",
      `This model takes no effort ${quoted(effort)}.`,
      model.efforts.length > 0 ? `Use one of ${model.efforts.join(", ")}.` : "Leave it out.",
    );
}

export function checkSize(body: Fields, model: Capabilities | undefined, found: Findings): void {
  const repair = "Replace older turns with a summary, and bound the size of results.";
  if (Buffer.byteLength(JSON.stringify(body)) > MAX_BYTES)
    found.error("too-long", "messages", "The request is past 32 MB.", repair);
  const textBytes = Buffer.byteLength(
    JSON.stringify(body, (key, value) => (/^(data|signature|encrypted_\w+)$/.test(key) ? "" : value)),
  );
  const window = model?.contextWindow ?? 200_000;
  if (model && textBytes > window * MAX_BYTES_PER_TOKEN)
    found.error("too-long", "messages", `${textBytes} bytes of text cannot fit a window of ${window} tokens.`, repair);
  else if (textBytes > window)
    found.unchecked.add("Whether the prompt fits the context window, which only the API can count.");
}

const MAX_MARKS = 4;

/** Checks the cache marks. `blocks` are in the cache's order: tools, system, messages, and the request itself. */
export function checkCacheMarks(blocks: readonly SavedBlock[], found: Findings): void {
  for (const { place, fields } of blocks.filter((block) => isThinking(block) && "cache_control" in block.fields)) {
    found.fix("cache-control", place, "Thinking cannot carry cache_control.", "Remove the mark.");
    delete fields.cache_control;
  }
  const marked = blocks.filter(({ fields }) => (fields.cache_control ?? null) !== null);
  // The marks in the middle go, because the first covers the fixed prefix and the last ones serve the next request.
  for (const { place, fields } of marked.splice(1, Math.max(0, marked.length - MAX_MARKS))) {
    found.fix(
      "cache-control",
      place,
      `The request has more than ${MAX_MARKS} cache_control marks.`,
      "Remove older marks as you add new ones.",
    );
    delete fields.cache_control;
  }
  let isShort = false;
  for (const { place, fields } of marked) {
    const { type, ttl = "5m", ...rest } = fieldsOf(fields.cache_control);
    const isValid = type === "ephemeral" && (ttl === "5m" || ttl === "1h") && Object.keys(rest).length === 0;
    if (!isValid || (ttl === "1h" && isShort)) {
      const problem = isValid ? "A 1h mark comes after a 5m one." : `${quoted(fields.cache_control)} is no cache mark.`;
      found.fix("cache-control", place, problem, 'Use {"type": "ephemeral"}.');
      fields.cache_control = { type: "ephemeral" };
    }
    isShort ||= !isValid || ttl === "5m";
  }
}

/** Copies the value, and replaces each lone surrogate in it. */
export function wellFormed(value: unknown, place: string, found: Findings): unknown {
  if (typeof value === "string") return wellFormedText(value, place, found);
  if (Array.isArray(value)) return value.map((item, index) => wellFormed(item, `${place}[${index}]`, found));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      wellFormedText(key, place, found),
      wellFormed(item, place ? `${place}.${key}` : key, found),
    ]),
  );
}

function wellFormedText(text: string, place: string, found: Findings): string {
  if (text.isWellFormed()) return text;
  found.fix(
    "lone-surrogate",
    place,
    "The text holds half of a surrogate pair, as when it is cut inside an emoji.",
    "Apply toWellFormed() after cutting text.",
  );
  return text.toWellFormed();
}
