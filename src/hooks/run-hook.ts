// Runs one hook's command, and reads its exit code and its output as Claude Code does.
import { StringDecoder } from "node:string_decoder";
import * as z from "zod";
import { endingOf, type ProgramEnding, programWith, startProgram } from "../../tools/process/run-program.ts";
import { TrustedCode, versionOf } from "../../tools/sources/common/trusted-code.ts";
import type { Hook } from "../config/hooks.ts";
import { messageOf, tryParseJson } from "../contract/errors.ts";
import { now, warnVia } from "../contract/event.ts";
import type { HookCaller } from "../contract/hooks.ts";
import type { Fields } from "../contract/json.ts";
import { keepEnds, keepStart } from "../contract/text.ts";
import { displayPath } from "../workspace/identity.ts";

const DEFAULT_TIMEOUT_S = 600;
/** The user is waiting for their prompt to be sent. */
const PROMPT_TIMEOUT_S = 30;
/** An answer may hold a whole file, as `updatedInput`. */
const MAX_OUTPUT_BYTES = 40 * 2 ** 20;
const MAX_TEXT = 10_000;
const MAX_SHOWN_COMMAND = 80;
const MAX_SHOWN_FAILURE = 1000;

const shortened = (whole: string): string => keepEnds(whole.trim(), MAX_TEXT, "too long").toWellFormed();
const text = z.string().transform(shortened).nullish();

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

type RunHook = (input: Fields, signal: AbortSignal, caller: HookCaller) => Promise<Reply>;

/** Runs a hook for one conversation, if its code is trusted, and shows the user its message and any failure. */
export function hookRunner(hook: Hook, root: string): RunHook {
  const { owner, files, supplied, isTrusted } = hook;
  const commandLine = [hook.command, ...(hook.args ?? [])].join(" ");
  const command = keepStart(commandLine, MAX_SHOWN_COMMAND);
  const name = `The ${hook.event} hook \`${command}\` (${hook.place})`;
  const blocksOnFailure = hook.onFailure === "block" && hook.event !== "Stop";
  // Without trust, a script of the workspace counts as changed for as long as it exists.
  const accepted = (supplied?.files ?? []).map((file) => (isTrusted ? file : { ...file, digest: null }));
  const code = new TrustedCode(owner === "project" ? files : accepted, root);
  /** What the user has answered for each version of the code, and the reasons for not running it that they have seen. */
  const answers = new Map<string, Promise<boolean | undefined>>();
  const said = new Set<string>();

  /** Throws the reason if the hook must not run. A checkout or an edit can supply code that the user has never seen. */
  async function checkCode({ confirm }: HookCaller, signal: AbortSignal): Promise<void> {
    if (owner === "project") return code.assertUnchanged();
    const changed = code.changed().filter(({ digest }) => digest);
    const launcher = isTrusted ? undefined : supplied?.launcher;
    if (changed.length === 0 && !launcher) return;

    const scripts = changed.map(({ path }) => displayPath(root, path)).join(", ");
    const concern = `runs ${scripts || `what ${launcher} finds`} from this project, and you have not trusted that code`;
    const version = changed.map(versionOf).join();
    const detail = `This hook of yours ${concern}.\nYour answer holds for this conversation, and \`parallel-agent trust\` gives a lasting one.`;
    const answer = answers.get(version) ?? confirm(commandLine, detail, signal);
    answers.set(version, answer);
    const isAllowed = await answer;
    if (isAllowed === undefined) answers.delete(version);
    if (!isAllowed) throw new Error(`it ${concern}. Run \`parallel-agent trust\` to review and accept it.`);
  }

  return async (input, signal, caller) => {
    const warn = warnVia(caller.emit);
    try {
      await checkCode(caller, signal);
    } catch (error) {
      const why = messageOf(error);
      if (!said.has(why) && !signal.aborted) warn(`${name} did not run: ${why}`);
      said.add(why);
      // Otherwise, changing a guard's script would be a way to get past the guard.
      return { decision: blocksOnFailure ? "block" : "ask", reason: "its code is not trusted, so it did not run" };
    }
    const startedAt = now();
    const reply = await runCommand(hook, `${JSON.stringify(input)}\n`, signal).catch(
      (error): Reply => ({ failure: `did not run: ${messageOf(error)}` }),
    );
    caller.journal.append({ type: "hook", command, ms: Math.ceil(now() - startedAt) });
    if (reply.message) warn(reply.message);
    if (!reply.failure || signal.aborted) return reply;
    warn(`${name} ${keepStart(reply.failure, MAX_SHOWN_FAILURE)}`);
    return blocksOnFailure ? { ...reply, decision: "block", reason: `It ${reply.failure}` } : reply;
  };
}

async function runCommand(hook: Hook, input: string, signal: AbortSignal): Promise<Reply> {
  const { command, args, root, event } = hook;
  const words = args
    ? [command, ...args].map((word) => word.replace(/\$\{CLAUDE_PROJECT_DIR\}/g, () => root))
    : ["bash", "--norc", "-c", "--", command];
  // Through a shell, a missing program ends with exit code 127 in both forms of a hook.
  const shellArgs = ["-c", 'exec "$@"', "hook", ...words];
  const program = programWith("sh", shellArgs, root, { ...hook.env, CLAUDE_PROJECT_DIR: root });
  const chunks: Buffer[] = [];
  const decoder = new StringDecoder();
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
    onStderr(bytes) {
      stderr = keepEnds(stderr + decoder.write(bytes), MAX_TEXT, "too long");
    },
  });
  const seconds = hook.timeout ?? (event === "UserPromptSubmit" ? PROMPT_TIMEOUT_S : DEFAULT_TIMEOUT_S);
  const ending = await endingOf(started, seconds, signal, `It timed out after ${seconds} s.`);
  return replyOf(hook, ending, Buffer.concat(chunks).toString().trim(), shortened(stderr));
}

function replyOf({ event }: Hook, { code, note }: ProgramEnding, stdout: string, stderr: string): Reply {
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
