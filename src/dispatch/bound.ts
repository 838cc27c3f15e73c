import { type ResultBlock, textOf } from "../contract/call.ts";
import { keepEnds } from "../contract/shorten.ts";
import type { ToolOutput } from "../contract/tool.ts";
import { saveOutput } from "../workspace/outputs.ts";
import type { Dispatcher } from "./dispatcher.ts";

/** Cuts an output to `limit`, and removes what the API refuses: lone surrogates, empty blocks, images in an error. */
export function bound(output: ToolOutput, limit: number, dispatcher: Dispatcher): ToolOutput {
  const whole = textOf(output);
  const isCut = whole.length > limit;
  const shorten = output.shorten ?? (isCut ? saveAndShorten(whole, dispatcher) : undefined);
  const blocks: readonly ResultBlock[] =
    isCut && shorten
      ? [{ type: "text", text: shorten(limit) }, ...output.content.filter(({ type }) => type !== "text")]
      : output.content;
  const content = blocks.flatMap((block): ResultBlock[] => {
    if (block.type !== "text") return output.isError ? [] : [block];
    return block.text.trim() === "" ? [] : [{ type: "text", text: block.text.toWellFormed() }];
  });
  if (content.length === 0)
    content.push({ type: "text", text: output.isError ? "It failed with no message." : "(no output)" });
  return { content, isError: output.isError, shorten };
}

function saveAndShorten(text: string, { outputs, tools }: Dispatcher): (limit: number) => string {
  const reader = tools().find((tool) => tool.readsSavedOutput);
  if (!reader) return (limit) => keepEnds(text, limit, "the output was too long, so ask for less at a time");
  const rest = saveOutput(text, () => outputs.newPath(), reader.name);
  return (limit) => keepEnds(text, limit, rest);
}
