// Runs one hook's command, and reads its exit code and its output as Claude Code does.
import * as z from "zod";
import { endingOf, programWith, startProgram } from "../../tools/process/run-program.ts";
import type { Hook } from "../config/hooks.ts";
import { messageOf, tryParseJson } from "../contract/errors.ts";
import type { Fields } from "../contract/json.ts";
import { keepEnds } from "../contract/text.ts";

const DEFAULT_TIMEOUT_S = 600;
/** The user is waiting for their prompt to be sent. */
const PROMPT_TIMEOUT_S = 30;
/** An answer may hold a whole file, as `updatedInput`. */
const MAX_OUTPUT_BYTES = 40 * 2 ** 20;
const MAX_TEXT = 10_000;

const text = z
  .string()
  .transform((it) => shortened(it))
  .nullish();

const jsonAnswer = z.object({
  continue: z.boolean().nullish(),
  stopReason: text,
  systemMessage: text,
  decision: z.enum(["block", "deny", "approve", "allow"]).nullish(),
  reason: text,
  hookSpecificOutput: z
    .object({
      permissionDecision: z.enum(["allow", "deny", "ask", "defer"]).nullish(),
      permissionDecisionReason: text,
      additionalContext: text,
      updatedInput: z.record(z.string(), z.unknown()).nullish(),
      updatedToolOutput: z.unknown().optional(),
      updatedMCPToolOutput: z.unknown().optional(),
    })
    .nullish(),
});

/** What one hook said. */
export interface Reply {
  readonly decision?: "allow" | "ask" | "block";
  readonly reason?: string;
  readonly stop?: string;
  readonly context?: string;
  /** A message for the user. */
  readonly message?: string;
  readonly input?: Fields;
  readonly output?: unknown;
  /** How the hook failed, as the end of a sentence about it. */
  readonly failure?: string;
}

export async function runHook(hook: Hook, input: Fields, signal: AbortSignal): Promise<Reply> {
  try {
    return replyOf(hook, await runCommand(hook, `${JSON.stringify(input)}\n`, signal));
  } catch (error) {
    return { failure: `did not run: ${messageOf(error)}` };
  }
}

interface Exit {
  readonly stdout: string;
  readonly stderr: string;
  /** Absent if the command was stopped or killed, and then `note` says why. */
  readonly code?: number;
  readonly note?: string;
}

async function runCommand(hook: Hook, input: string, signal: AbortSignal): Promise<Exit> {
  const { command, args, root, event } = hook;
  const words = args
    ? [command, ...args].map((word) => word.replace(/\$\{CLAUDE_PROJECT_DIR\}/g, () => root))
    : ["bash", "--norc", "-c", "--", command];
  // A program's stdout and stderr arrive mixed, so the hook's stderr is sent through the pipe for reports.
  const program = programWith("sh", ["-c", 'exec "$@" 2>&3 3>&-', "hook", ...words], root, {
    ...hook.env,
    CLAUDE_PROJECT_DIR: root,
  });
  const chunks: Buffer[] = [];
  let [size, stderr] = [0, ""];
  signal.throwIfAborted();
  const started = await startProgram(program, {
    root,
    input,
    onOutput(bytes) {
      size += bytes.length;
      if (size <= MAX_OUTPUT_BYTES) chunks.push(Buffer.from(bytes));
      else started.stop("It printed too much.");
    },
    onReport(more) {
      stderr = keepEnds(stderr + more, MAX_TEXT, "too long");
    },
  });
  const seconds = hook.timeout ?? (event === "UserPromptSubmit" ? PROMPT_TIMEOUT_S : DEFAULT_TIMEOUT_S);
  const ending = await endingOf(started, seconds, signal, `It timed out after ${seconds} s.`);
  return { ...ending, stdout: Buffer.concat(chunks).toString().trim(), stderr: shortened(stderr) };
}

function replyOf({ event }: Hook, { stdout, stderr, code, note }: Exit): Reply {
  const crash = `failed. ${note} ${stderr}`.trim();
  if (code === undefined) return { failure: crash };
  const isJson = stdout.startsWith("{") && stdout.endsWith("}");
  const parsed = isJson ? jsonAnswer.safeParse(tryParseJson(stdout)) : undefined;
  const takesText = event === "UserPromptSubmit" || event === "SessionStart";
  const reply = parsed?.data ? replyIn(parsed.data) : takesText ? {} : refusalAfterNoise(stdout);
  if (code === 2) {
    // Python and other interpreters exit with 2 if the script is missing, and the model can do nothing about that.
    if (event === "Stop" && !stdout && /no such file|can(not|'t) open/i.test(stderr)) return { failure: crash };
    return { ...reply, decision: "block", reason: (reply.decision === "block" && reply.reason) || stderr };
  }
  // A hook that crashed has not approved anything, but its refusal counts.
  if (code !== 0) return reply.decision === "block" ? reply : { stop: reply.stop, failure: crash };
  if (parsed?.error) {
    const key = parsed.error.issues[0]?.path.join(".");
    return { failure: key ? `printed an answer whose ${key} is not valid.` : "printed JSON that is not valid." };
  }
  return parsed || !takesText ? reply : { context: shortened(stdout) };
}

/** A version manager or a forgotten `echo` may print ahead of a guard's answer, and that must not let a call through. */
function refusalAfterNoise(stdout: string): Reply {
  const { data } = jsonAnswer.safeParse(tryParseJson(stdout.slice(stdout.lastIndexOf("\n{"))));
  const { decision, reason } = data ? replyIn(data) : {};
  return decision === "block" ? { decision, reason } : {};
}

function replyIn(answer: z.output<typeof jsonAnswer>): Reply {
  const specific = answer.hookSpecificOutput;
  const said = [specific?.permissionDecision, answer.decision];
  const has = (...words: string[]): boolean => said.some((word) => word && words.includes(word));
  const permission = has("ask", "defer") ? "ask" : has("allow", "approve") ? "allow" : undefined;
  return {
    decision: has("block", "deny") ? "block" : permission,
    reason: specific?.permissionDecisionReason ?? answer.reason ?? undefined,
    stop: answer.continue === false ? (answer.stopReason ?? "") : undefined,
    context: specific?.additionalContext ?? undefined,
    message: answer.systemMessage ?? undefined,
    input: specific?.updatedInput ?? undefined,
    output: specific?.updatedToolOutput ?? specific?.updatedMCPToolOutput ?? undefined,
  };
}

const shortened = (whole: string): string => keepEnds(whole.trim(), MAX_TEXT, "too long").toWellFormed();
