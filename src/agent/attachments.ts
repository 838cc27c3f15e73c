import { success, textOf } from "../contract/call.ts";
import { warnVia } from "../contract/event.ts";
import { fairShare, keepEnds } from "../contract/shorten.ts";
import { BATCH_LIMIT, RESULT_LIMIT } from "../contract/tool.ts";
import { bound } from "../dispatch/bound.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { Attachment } from "../loop/turn.ts";
import { mentionsIn } from "./mentions.ts";
import type { Expansion } from "./skill-command.ts";

const READ_TOOL = "read_file";
const MAX_MISSING_NAMED = 5;
/** The user is watching their own command, and stops it with Esc. */
const COMMAND_TIMEOUT_S = 86_400;

/** What goes with a prompt that the user typed: the files that it names, and the output of their own commands. */
export class Attachments {
  readonly #dispatcher: Dispatcher;
  readonly #unsent: { command: string; output: string }[] = [];
  #running: AbortController | undefined;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  /** Runs the user's own command, with their rights and without a question, and keeps its output for the next prompt. */
  async runCommand(command: string, progress: (line: string) => void): Promise<string> {
    const { root, outputs } = this.#dispatcher;
    this.#running = new AbortController();
    const context = { root, progress, signal: this.#running.signal, outputPath: () => outputs.newPath() };
    const { outputOf, programWith, runProgram } = await import("../../tools/process/run-program.ts");
    const program = programWith("bash", ["--norc", "-c", "--", command], root);
    const exit = await runProgram(program, { timeoutS: COMMAND_TIMEOUT_S }, context);
    const output = textOf(bound(outputOf(exit), RESULT_LIMIT, this.#dispatcher));
    this.#unsent.push({ command, output });
    return output;
  }

  stopCommand(): void {
    this.#running?.abort();
  }

  /** Each command's output is handed over only once. `expansion` is the text of the `/name` that the prompt starts. */
  takeFor(prompt: string, expansion?: Expansion): Attachment[] {
    // A shell line is a check unless the parser sees that it needs more. So it either runs in the sandbox, or asks.
    const shellLines = expansion?.commands.map((command) => ({ name: "shell", input: { command, access: "read" } }));
    return [...this.#takeOutputs(), ...(shellLines ?? []), ...this.#filesIn(prompt, expansion?.text)];
  }

  #takeOutputs(): Attachment[] {
    const commands = this.#unsent.splice(0);
    const lengths = commands.map(({ output }) => output.length);
    const share = fairShare(lengths, BATCH_LIMIT);
    return commands.map(({ command, output }) => {
      const text = `The user ran this command themselves, before their message. Its output:\n${keepEnds(output, share, "too long")}`;
      return {
        name: "read_user_command",
        input: { command: command.toWellFormed() },
        result: success(text.toWellFormed()),
      };
    });
  }

  #filesIn(prompt: string, expanded = ""): Attachment[] {
    const { root, tools, emit } = this.#dispatcher;
    const { files: typed, missing } = mentionsIn(prompt, root);
    const files = [...new Set([...typed, ...mentionsIn(expanded, root).files])];
    const warn = warnVia(emit);
    if (missing.length > 0)
      warn(`Not attached, as there is no such file: ${missing.slice(0, MAX_MISSING_NAMED).join(", ")}`);
    if (tools().some(({ name }) => name === READ_TOOL))
      return files.map((path) => ({ name: READ_TOOL, input: { path } }));
    if (files.length > 0) warn(`Not attached, as the ${READ_TOOL} tool is turned off: ${files.join(", ")}`);
    return [];
  }
}
