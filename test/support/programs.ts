import { toolsFrom } from "../../src/library/tools.ts";
import { runProgramTool } from "../../tools/built-in/programs.ts";
import { workbench } from "./batch.ts";

export const program = (code) => ({ name: "run_program", input: { code } });

/** A workbench with `run_program` and these tools, which are written as for `defineTool`, or with bare types. */
export function programBench(definitions = [], options = {}) {
  const own = toolsFrom(
    definitions.map(({ input = {}, ...definition }) => ({
      description: "A tool.",
      input: Object.fromEntries(Object.entries(input).map(([key, type]) => [key, type.type ? type : { type }])),
      ...definition,
    })),
    ".",
  );
  const bench = workbench({ ...options, tools: [runProgramTool, ...own] });
  return {
    ...bench,
    /** The result's text. That of an error opens with "! ". */
    code: async (code) => (await bench.run(program(code)))[0],
    /** The inputs that each gate showed. */
    shown: () => bench.gates.map((questions) => questions.map(({ call }) => call.input)),
  };
}
