import { type Fields, fieldsOf } from "../../../contract/json.ts";
import { MAX_BYTES_PER_TOKEN } from "../../../contract/model.ts";
import { modelNameIn } from "../../../model/models.ts";
import type { Capabilities } from "./capabilities.ts";
import { type Findings, quoted } from "./findings.ts";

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
  for (const name of Object.keys(body).filter((it) => !FIELDS.includes(it)))
    found.error(
      "unknown-field",
      name,
      `A request takes no \`${name}\`.`,
      name === "effort" ? "Move it into output_config." : "Remove it.",
    );
  if (typeof body.model !== "string" || !body.model)
    found.error("setting", "model", "The model has no name.", "Give its id.");
  if (!Number.isInteger(body.max_tokens) || Number(body.max_tokens) < 0)
    found.error(
      "setting",
      "max_tokens",
      `max_tokens is ${quoted(body.max_tokens)}.`,
      "Give a whole number, such as 16000.",
    );
  if (body.compaction && body.context_management)
    found.error("setting", "compaction", "compaction and context_management exclude each other.", "Keep one.");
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
  const bytesOf = (json: string): number => Buffer.byteLength(json);
  const repair = "Replace older turns with a summary, and bound the size of results.";
  if (bytesOf(JSON.stringify(body)) > MAX_BYTES)
    found.error("too-long", "messages", "The request is past 32 MB.", repair);
  const textBytes = bytesOf(
    JSON.stringify(body, (key, value) => (/^(data|signature|encrypted_\w+)$/.test(key) ? "" : value)),
  );
  const window = model?.contextWindow ?? 200_000;
  if (model && textBytes > window * MAX_BYTES_PER_TOKEN)
    found.error("too-long", "messages", `${textBytes} bytes of text cannot fit a window of ${window} tokens.`, repair);
  else if (textBytes > window)
    found.unchecked.add("Whether the prompt fits the context window, which only the API can count.");
}
