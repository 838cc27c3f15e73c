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

function saveAndShorten(text: string, dispatcher: Dispatcher): (limit: number) => string {
  const rest = outputSaver(dispatcher)?.(text) ?? "the output was too long, so ask for less at a time";
  return (limit) => keepEnds(text, limit, rest);
}

/** A function that saves a text and says where it is. It is undefined if the model has no tool to read it with. */
export function outputSaver({ outputs, tools }: Dispatcher): ((text: string) => string) | undefined {
  const reader = tools().find((tool) => tool.readsSavedOutput);
  return reader && ((text) => saveOutput(text, () => outputs.newPath(), reader.name));
}
