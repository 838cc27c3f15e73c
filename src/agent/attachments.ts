import { resolve } from "node:path";
import { success, textOf } from "../contract/call.ts";
import { warnVia } from "../contract/event.ts";
import { fairShare, keepEnds } from "../contract/text.ts";
import { BATCH_LIMIT, RESULT_LIMIT } from "../contract/tool.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { bound } from "../dispatch/execute.ts";
import { commandNote } from "../loop/notes.ts";
import type { Attachment, UserInput } from "../loop/turn.ts";
import { isFile } from "../workspace/files.ts";
import { expandHome } from "../workspace/identity.ts";
import { projectRoot } from "../workspace/project.ts";
import type { MainConversation } from "./main-conversation.ts";
import { type Expansion, expandCommand } from "./skill-command.ts";
import type { Skill } from "./skills.ts";

const READ_TOOL = "read_file";
const MAX_MISSING_NAMED = 5;
/** The user is watching their own command, and stops it with Esc. */
const COMMAND_TIMEOUT_S = 86_400;

/** The user's own shell commands. Their output waits here for the next prompt that the user types. */
export class OwnCommands {
  readonly #unsent: { command: string; output: string }[] = [];
  #running: AbortController | undefined;

  /** Runs a command with the user's rights, and without a question. */
  async run(command: string, progress: (line: string) => void, dispatcher: Dispatcher): Promise<string> {
    const { root, outputPath } = dispatcher;
    this.#running = new AbortController();
    const context = { root, progress, signal: this.#running.signal, outputPath };
    const { outputOf, programWith, runProgram } = await import("../../tools/process/run-program.ts");
    const program = programWith("bash", ["--norc", "-c", "--", command], root);
    const exit = await runProgram(program, { timeoutS: COMMAND_TIMEOUT_S }, context);
    const output = textOf(bound(outputOf(exit), RESULT_LIMIT, dispatcher));
    this.#unsent.push({ command, output });
    return output;
  }

  stop(): void {
    this.#running?.abort();
  }

  /** Each command's output is handed over only once. */
  takeOutputs(): Attachment[] {
    const commands = this.#unsent.splice(0);
    const lengths = commands.map(({ output }) => output.length);
    const share = fairShare(lengths, BATCH_LIMIT);
    return commands.map(({ command, output }) => {
      const text = `The user ran this command themselves, before their message. Its output:\n${keepEnds(output, share, "too long")}`;
      const input = { command: command.toWellFormed() };
      return { name: "read_user_command", input, result: success(text.toWellFormed()) };
    });
  }
}

/** A prompt that the user typed, with the skill and the files that it names, and the output of their own commands. */
export function typedInput(text: string, main: MainConversation, skills: readonly Skill[]): UserInput {
  const { dispatcher, session, ownCommands } = main;
  let expansion: Expansion | undefined;
  return {
    text,
    notes() {
      const variables = { CLAUDE_PROJECT_DIR: projectRoot(dispatcher.root), CLAUDE_SESSION_ID: session.id };
      expansion = expandCommand(text, skills, variables);
      return expansion ? [commandNote(expansion.name, expansion.text)] : [];
    },
    attachments: () => [
      ...ownCommands.takeOutputs(),
      // A shell line is a check unless the parser sees that it needs more. So it either runs in the sandbox, or asks.
      ...(expansion?.commands ?? []).map((command) => ({ name: "shell", input: { command, access: "read" } })),
      ...filesIn(dispatcher, text, expansion?.text),
    ],
  };
}

/** `expanded` is the text of the `/name` that the prompt starts. */
function filesIn({ root, tools, emit }: Dispatcher, prompt: string, expanded = ""): Attachment[] {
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

/** An `@` that starts a word, which the one in an e-mail address does not. The path is quoted, or runs to a space. */
const MENTION = /(?<=^|[\s([{<"'“‘「,;:])@(?=(?:["“]([^"”\n]{1,1000})["”]|(\S{1,1000})))/gu;
/** Punctuation that ends a path. A full stop does not if a name goes on after it, as in `a.ts.bak`. */
const PUNCTUATION = /^(?:\.(?![\p{L}\p{N}])|[,;:!?#)\]}>"'”’」。、…])/u;
const ENDS_IN_CJK = /[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]$/u;
const PARTICLES =
  /^(?:[은는이가을를의에와과도만로랑나]|에서|으로|부터|까지|처럼|보다|하고|에게|대로){1,3}(?![\p{L}\p{N}]|\.[\p{L}\p{N}])/u;
const EXTENSION = /^.*\.[a-z][a-z\d]{0,4}(?![\w./-]*\w)/i;
/** Each reading of a word costs a look at the disk, and a pasted text may hold thousands of words with an `@`. */
const MAX_READINGS = 12;

/**
 * Finds the `@path` words of a prompt. Only the name of a file counts, so `@types/node` stays text. `files` has each
 * one that exists, as a path that `read_file` takes, and `missing` has what was surely meant as a file and is none.
 */
export function mentionsIn(prompt: string, root: string): { files: string[]; missing: string[] } {
  const [files, missing] = [new Set<string>(), new Set<string>()];
  for (const [, quoted, word = ""] of prompt.normalize().matchAll(MENTION)) {
    const readings = quoted === undefined ? readingsOf(word) : [quoted];
    const file = readings.flatMap(spellingsOf).find((path) => isFile(resolve(root, path)));
    const meant = quoted ?? EXTENSION.exec(word)?.[0];
    if (file !== undefined) files.add(file);
    else if (meant !== undefined) missing.add(meant);
  }
  return { files: [...files], missing: [...missing] };
}

/** The word itself, and then its beginnings that are followed by punctuation or a particle, the longest first. */
function readingsOf(word: string): string[] {
  const readings: string[] = [];
  for (let end = 1; end < word.length && readings.length < MAX_READINGS; end++) {
    const [path, rest] = [word.slice(0, end), word.slice(end)];
    // Korean attaches a particle without a space. After a Korean name, any other syllable is more of the name.
    const isParticle = ENDS_IN_CJK.test(path) ? PARTICLES.test(rest) : ENDS_IN_CJK.test(rest.charAt(0));
    if (isParticle || PUNCTUATION.test(rest)) readings.unshift(path);
  }
  return [word, ...readings];
}

/** A keyboard types composed Hangul, but a file that came from macOS may have a decomposed name. */
function spellingsOf(typed: string): string[] {
  const path = expandHome(typed);
  return [...new Set([path, path.normalize("NFD"), path.replace(/[^/]*$/, (name) => name.normalize("NFD"))])];
}
