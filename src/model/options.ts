import type { OutputConfig, ToolChoice } from "@anthropic-ai/sdk/resources/messages";
import type { RequestOptions } from "../contract/model.ts";
import type { PlainOptions } from "../contract/published.ts";
import { factsOf } from "./models.ts";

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

function toolChoice({ toolChoice: choice = "auto", parallel }: ModelChoices, isFirst: boolean): ToolChoice | undefined {
  if (choice === "none") return { type: "none" };
  const serial = parallel ? {} : { disable_parallel_tool_use: true };
  // Only the first request forces a tool. If every request did, the model could never end its turn.
  if (isFirst && isForced(choice))
    return choice === "any" ? { type: "any", ...serial } : { type: "tool", name: choice, ...serial };
  return parallel ? undefined : { type: "auto", ...serial };
}
