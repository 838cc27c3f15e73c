import * as z from "zod";
import { messageOf } from "../../src/contract/errors.ts";
import { fieldsOf, inputTextExcess, refusedInput } from "../../src/contract/json.ts";
import type { ChildCall, Tool } from "../../src/contract/tool.ts";
import { builtInInput } from "../common/built-in-tool.ts";
import { foldResults } from "../common/fold.ts";

const NAME = "batch_tool";
const INVOCATION = z.strictObject({
  name: z.string().describe("The name of the tool"),
  arguments: z.string().describe("The tool's input: a JSON object, written as a string"),
});

/** Several calls in one, for a model that will not put several in a reply. */
export const batchTool: Tool = {
  name: NAME,
  description:
    "Makes several calls to the other tools at once and returns a JSON list of their outputs, in order. Use it whenever you can name two or more calls without seeing their results first. Do not use it for a single call, or inside itself. Calls overlap where that is safe, and each succeeds or fails on its own.",
  inputSchema: builtInInput(NAME, { invocations: z.array(INVOCATION).min(1).describe("The calls to make") })
    .inputSchema,
  strict: true,
  origin: "built-in",
  touches: "what its calls touch",
  footprintVaries: true,
  notInPrograms: true,
  prepare(input) {
    // Each invocation is validated on its own, so that a bad one does not fail the others.
    const { invocations } = fieldsOf(input);
    if (!Array.isArray(invocations) || invocations.length === 0) {
      throw new Error(`invalid input for ${NAME}. invocations must be a list of one or more {name, arguments}.`);
    }
    const children = invocations.map(childOf);
    const labels = children.map(({ name }) => ({ tool_name: name }));
    return {
      kind: "fan-out",
      summary: `${children.length} ${children.length === 1 ? "call" : "calls"}`,
      children,
      fold: (results) => ({ content: foldResults(labels, results), isError: results.every(({ isError }) => isError) }),
    };
  },
};

function childOf(invocation: unknown): ChildCall {
  const { name, arguments: text } = fieldsOf(invocation);
  const invalid = (why: string): ChildCall => ({
    name: typeof name === "string" ? name : "",
    input: text ?? null,
    prepare() {
      throw new Error(why);
    },
  });
  if (typeof name !== "string") return invalid("each invocation needs a name and arguments.");
  if (name === NAME) return invalid(`${NAME} cannot be nested. Put its invocations in the outer list.`);
  const excess = typeof text === "string" && inputTextExcess(text);
  if (excess) return { name, input: refusedInput(excess) };
  try {
    return { name, input: typeof text === "string" ? JSON.parse(text.trim() || "{}") : (text ?? {}) };
  } catch (error) {
    return invalid(`arguments is not valid JSON (${messageOf(error)}). Correct it and call ${name} again.`);
  }
}
