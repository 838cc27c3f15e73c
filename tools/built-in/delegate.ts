import * as z from "zod";
import { EVERY_PATH, UNKNOWN } from "../../src/contract/footprint.ts";
import { delegationResult, type TaskReport, type TaskRequest } from "../../src/contract/task.ts";
import type { Tool, ToolContext } from "../../src/contract/tool.ts";
import { saveOutput } from "../../src/workspace/outputs.ts";
import { builtInTool } from "../common/built-in-tool.ts";

/** Runs each task as a conversation, and never rejects. The agent supplies this. */
export type RunTasks = (tasks: readonly TaskRequest[], context: ToolContext) => Promise<TaskReport[]>;

const DEFAULT_MAX_TASKS = 32;
const MAX_TITLE_LENGTH = 200;

const task = z.strictObject({
  title: z.string().trim().min(1).max(MAX_TITLE_LENGTH).describe("A few words, shown to the user"),
  prompt: z.string().trim().min(1).describe("All that the task needs to know, and what to answer with"),
  access: z.enum(["read", "write"]).describe("read: may only read, search and run tests"),
});

export function delegateTool(runTasks: RunTasks, maxTasks = DEFAULT_MAX_TASKS): Tool {
  return builtInTool({
    name: "delegate",
    description: `Runs up to ${maxTasks} tasks at the same time, each as a new conversation with your other tools, and returns each one's final answer, status and changed files. A task sees only its prompt. Use it when work splits into independent parts that each take several replies, such as reviewing or fixing separate areas, or when a search would fill your context. Each task pays for its own context, so do not use it for what one reply of calls can do, for a single small task, or for steps that depend on each other. Give write tasks separate files.`,
    notInPrograms: true,
    // The tasks' own calls ask, as any other call does.
    approval: "never",
    footprintVaries: true,
    touches: "what its tasks touch",
    input: { tasks: z.array(task).describe("The tasks, in the order of their answers") },
    declare({ tasks }) {
      if (tasks.length === 0) throw new Error("tasks is empty. Give at least one task, or do the work yourself.");
      if (tasks.length > maxTasks)
        throw new Error(`there are ${tasks.length} tasks, and the limit is ${maxTasks}. Group the work into fewer.`);
      const onlyReads = tasks.every(({ access }) => access === "read");
      return {
        summary: tasks.map(({ title }) => title).join(", "),
        footprint: onlyReads ? { reads: [EVERY_PATH], role: "check" } : UNKNOWN,
        onlySupervises: true,
      };
    },
    run: async ({ tasks }, context) =>
      delegationResult(await runTasks(tasks, context), (text) => saveOutput(text, context.outputPath, "read_file")),
  });
}
