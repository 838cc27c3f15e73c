import type { OutputConfig, ToolChoice } from "@anthropic-ai/sdk/resources/messages";
import { type NameOption, UsageError } from "../contract/errors.ts";
import type { Provider, RequestOptions } from "../contract/model.ts";
import type { PlainOptions } from "../contract/published.ts";
import { factsOf, KNOWN_MODELS } from "./models.ts";
import { checkFeatures } from "./providers.ts";

export interface ModelChoices extends Pick<PlainOptions, "maxTokens" | "effort" | "fast" | "toolChoice"> {
  readonly model: string;
  readonly parallel: boolean;
  /** Somebody is watching, so the thinking is worth asking for. */
  readonly showThinking?: boolean;
  readonly format?: OutputConfig["format"];
}

/** A setting that the user did not choose is left out of the request, because every model accepts that. */
export function requestOptions(choices: ModelChoices, isFirst: boolean): RequestOptions {
  const { model, maxTokens = factsOf(model).maxTokens, effort, format, showThinking } = choices;
  const tool_choice = toolChoice(choices, isFirst);
  return {
    model,
    max_tokens: maxTokens,
    // A task may use another model than its parent, which then runs at the usual speed.
    ...(choices.fast && factsOf(model).fast && { speed: "fast" }),
    ...(tool_choice && { tool_choice }),
    ...(showThinking && factsOf(model).thinks && { thinking: { type: "adaptive", display: "summarized" } }),
    ...((effort || format) && { output_config: { effort, format } }),
  };
}

export const isForced = (choice = "auto"): boolean => choice !== "auto" && choice !== "none";

export function checkForceable(
  { model, toolChoice }: Pick<ModelChoices, "model" | "toolChoice">,
  nameOption: NameOption,
): void {
  if (!isForced(toolChoice) || !factsOf(model).unforceable) return;
  throw new UsageError(
    `${model} cannot be forced to call a tool. Drop ${nameOption("toolChoice")} ${toolChoice} and ask for the tool in the prompt, or use another model.`,
  );
}

export function checkFast({ model, fast }: ModelChoices, provider: Provider, nameOption: NameOption): void {
  checkFeatures(provider, { fast }, nameOption);
  if (!fast || factsOf(model).fast) return;
  const models = KNOWN_MODELS.filter((known) => factsOf(known).fast).join(", ");
  throw new UsageError(`${model} has no fast mode. Do without it, or use one of ${models}.`);
}

function toolChoice({ toolChoice: choice = "auto", parallel }: ModelChoices, isFirst: boolean): ToolChoice | undefined {
  if (choice === "none") return { type: "none" };
  const serial = parallel ? {} : { disable_parallel_tool_use: true };
  // Only the first request forces a tool. If every request did, the model could never end its turn.
  if (isFirst && isForced(choice))
    return choice === "any" ? { type: "any", ...serial } : { type: "tool", name: choice, ...serial };
  return parallel ? undefined : { type: "auto", ...serial };
}
