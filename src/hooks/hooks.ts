import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { TrustedCode, versionOf } from "../../tools/sources/common/trusted-code.ts";
import { type Hook, type HookEvent, matcherOf } from "../config/hooks.ts";
import type { Result } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import { now, warnVia } from "../contract/event.ts";
import type { CallHooks, HookAnswer, HookCaller, HookSubject, TurnHooks } from "../contract/hooks.ts";
import type { Fields } from "../contract/json.ts";
import { keepStart } from "../contract/text.ts";
import { displayPath } from "../workspace/identity.ts";
import { type Reply, runHook } from "./run-hook.ts";
import { inputFor, inputFrom, meetsCondition, namesOf, responseFor, textIn } from "./tool-names.ts";

/** How long the agent waits at its end for hooks that run in the background. */
const CLOSING_MS = 2000;
const MAX_SHOWN_COMMAND = 80;
const MAX_SHOWN_FAILURE = 1000;

/** What a hook is told about the conversation. */
export interface HookSession {
  readonly id: string;
  readonly journal?: string;
  readonly source: "startup" | "resume" | "clear";
  /** In Claude Code's words, such as `default` or `acceptEdits`. */
  readonly permissionMode: () => string;
  readonly caller: () => HookCaller;
}

interface Entry {
  readonly hook: Hook;
  readonly matches: (name: string) => boolean;
  readonly code: HookCode;
  /** The reasons for not running it that the user has been given. */
  readonly said: Set<string>;
}

/** The hooks of one agent. */
export class Hooks {
  readonly #root: string;
  readonly #hooks: readonly Hook[];
  readonly #background = new Set<Promise<unknown>>();
  readonly #closed = new AbortController();

  constructor(hooks: readonly Hook[], root: string) {
    this.#root = root;
    this.#hooks = hooks;
    setMaxListeners(0, this.#closed.signal);
  }

  forSession(session: HookSession): CallHooks & TurnHooks {
    const root = this.#root;
    let source: string | undefined = session.source;
    const all = this.#hooks.map(
      (hook): Entry => ({ hook, matches: matcherOf(hook.matcher), code: new HookCode(hook, root), said: new Set() }),
    );
    // Without `names`, the event has nothing to match, and matchers are ignored.
    const forEvent = (event: HookEvent, names?: readonly string[]): Entry[] =>
      all.filter(({ hook, matches }) => hook.event === event && (names?.some(matches) ?? true));
    const forCall = (event: HookEvent, subject: HookSubject): Entry[] =>
      forEvent(event, namesOf(subject)).filter(
        ({ hook }) => hook.if === undefined || meetsCondition(hook.if, subject, root, hook.root),
      );
    const fire = (
      event: HookEvent,
      entries: Entry[],
      fields: Fields,
      signal: AbortSignal,
      caller = session.caller(),
    ) => {
      const input = {
        session_id: session.id,
        transcript_path: session.journal ?? "/dev/null",
        cwd: root,
        permission_mode: session.permissionMode(),
        hook_event_name: event,
        ...fields,
      };
      return this.#fire(entries, input, signal, caller);
    };
    const fireForCall = (event: HookEvent, subject: HookSubject, more: Fields, signal: AbortSignal) => {
      const fields = {
        tool_name: namesOf(subject)[0],
        tool_input: inputFor(subject, root),
        tool_use_id: subject.call.id,
        ...(subject.task && { agent_id: subject.task.id, agent_type: "general-purpose" }),
        ...more,
      };
      return fire(event, forCall(event, subject), fields, signal, subject.caller);
    };
    return {
      match: (event, subject) => forCall(event, subject).length > 0,
      async beforeCall(subject, signal) {
        const replies = await fireForCall("PreToolUse", subject, {}, signal);
        const updated = replies.findLast(({ input }) => input)?.input;
        return { ...answerOf(replies), input: updated && inputFrom(updated, subject, root) };
      },
      async afterCall(subject, result: Result, signal) {
        const response = { tool_response: responseFor(subject, result, root) };
        const replies = await fireForCall("PostToolUse", subject, response, signal);
        const output = replies.findLast((it) => it.output !== undefined)?.output;
        return { ...answerOf(replies), output: output === undefined ? undefined : textIn(output).toWellFormed() };
      },
      atSessionStart: async (signal) => {
        if (!source) return [];
        const replies = await fire("SessionStart", forEvent("SessionStart", [source]), { source }, signal);
        if (!signal.aborted) source = undefined;
        const { block, stop, context } = answerOf(replies);
        // Nothing can block a start, so what the hook says against it is only shown.
        if (block ?? stop) warnVia(session.caller().emit)(`A SessionStart hook says: ${block ?? stop}`);
        return context;
      },
      noteCompaction() {
        source ??= "compact";
      },
      beforePrompt: async (prompt, signal) =>
        answerOf(await fire("UserPromptSubmit", forEvent("UserPromptSubmit"), { prompt }, signal)),
      beforeStop: async (answer, isContinued, signal) => {
        const fields = { stop_hook_active: isContinued, last_assistant_message: answer };
        return answerOf(await fire("Stop", forEvent("Stop"), fields, signal));
      },
    };
  }

  async close(): Promise<void> {
    const late = sleep(CLOSING_MS, undefined, { signal: this.#closed.signal }).catch(() => {});
    await Promise.race([Promise.all(this.#background), late]);
    this.#closed.abort();
    await Promise.all(this.#background);
  }

  /** Hooks run together, except after a call, where two formatters would overwrite each other's work. */
  async #fire(entries: readonly Entry[], input: Fields, signal: AbortSignal, caller: HookCaller): Promise<Reply[]> {
    const keyOf = ({ hook }: Entry): string => JSON.stringify([hook.command, hook.args, hook.root]);
    const distinct = entries.filter((entry, index) => entries.findIndex((it) => keyOf(it) === keyOf(entry)) === index);
    const replies: Promise<Reply>[] = [];
    for (const entry of distinct) {
      const reply = runEntry(entry, input, entry.hook.async ? this.#closed.signal : signal, caller);
      if (entry.hook.async) {
        this.#background.add(reply);
        void reply.then(() => this.#background.delete(reply));
        continue;
      }
      replies.push(reply);
      if (entry.hook.event === "PostToolUse") await reply;
    }
    return Promise.all(replies);
  }
}

/** Runs a hook, and shows the user its message and any failure. */
async function runEntry(
  { hook, code, said }: Entry,
  input: Fields,
  signal: AbortSignal,
  caller: HookCaller,
): Promise<Reply> {
  const warn = warnVia(caller.emit);
  const commandLine = [hook.command, ...(hook.args ?? [])].join(" ");
  const command = keepStart(commandLine, MAX_SHOWN_COMMAND);
  const name = `The ${hook.event} hook \`${command}\` (${hook.place})`;
  const blocksOnFailure = hook.onFailure === "block" && hook.event !== "Stop";
  try {
    await code.check(caller.confirm, commandLine, signal);
  } catch (error) {
    const why = messageOf(error);
    if (!said.has(why) && !signal.aborted) warn(`${name} did not run: ${why}`);
    said.add(why);
    // Otherwise, changing a guard's script would be a way to get past the guard.
    return { decision: blocksOnFailure ? "block" : "ask", reason: "its code is not trusted, so it did not run" };
  }
  const startedAt = now();
  const reply = await runHook(hook, input, signal);
  caller.journal.append({ type: "hook", command, ms: Math.ceil(now() - startedAt) });
  if (reply.message) warn(reply.message);
  if (!reply.failure || signal.aborted) return reply;
  warn(`${name} ${keepStart(reply.failure, MAX_SHOWN_FAILURE)}`);
  return blocksOnFailure ? { ...reply, decision: "block", reason: `It ${reply.failure}` } : reply;
}

/** One hook's refusal outweighs another's question, which outweighs a third's approval. */
function answerOf(replies: readonly Reply[]): HookAnswer {
  const reasonsFor = (decision: Reply["decision"]): string | undefined => {
    const agreeing = replies.filter((it) => it.decision === decision);
    return agreeing.length > 0 ? agreeing.flatMap(({ reason }) => reason || []).join("\n") : undefined;
  };
  const [block, ask, allow] = [reasonsFor("block"), reasonsFor("ask"), reasonsFor("allow")];
  const stop = replies.find((it) => it.stop !== undefined)?.stop;
  // If a guard broke, it might have refused, so another hook's approval does not spare the question.
  const isAllowed = allow !== undefined && !replies.some(({ failure }) => failure);
  return {
    block: block === "" ? NO_REASON : block,
    stop: stop === "" ? NO_REASON : stop,
    permission: ask === undefined ? (isAllowed ? { decision: "allow" } : undefined) : { decision: "ask", reason: ask },
    context: replies.flatMap(({ context }) => context || []),
  };
}

const NO_REASON = "It gave no reason.";

/** Decides whether a hook's code may run. A checkout or an edit can supply code that the user has never seen. */
class HookCode {
  readonly #hook: Hook;
  readonly #root: string;
  readonly #code: TrustedCode;
  /** What the user has answered in this conversation, for each version of the code. */
  readonly #answers = new Map<string, Promise<boolean | undefined>>();

  constructor(hook: Hook, root: string) {
    this.#hook = hook;
    this.#root = root;
    const { owner, files, supplied, isTrusted } = hook;
    // Without trust, a script of the workspace counts as changed for as long as it exists.
    const accepted = (supplied?.files ?? []).map((file) => (isTrusted ? file : { ...file, digest: null }));
    this.#code = new TrustedCode(owner === "project" ? files : accepted, root);
  }

  /** Throws the reason if the hook must not run. A hook of the user's own may ask first. */
  async check(confirm: HookCaller["confirm"], commandLine: string, signal: AbortSignal): Promise<void> {
    const { owner, supplied, isTrusted } = this.#hook;
    if (owner === "project") return this.#code.assertUnchanged();
    const changed = this.#code.changed().filter(({ digest }) => digest);
    const launcher = isTrusted ? undefined : supplied?.launcher;
    if (changed.length === 0 && !launcher) return;

    const scripts = changed.map(({ path }) => displayPath(this.#root, path)).join(", ");
    const concern = `runs ${scripts || `what ${launcher} finds`} from this project, and you have not trusted that code`;
    const version = changed.map(versionOf).join();
    const detail = `This hook of yours ${concern}.\nYour answer holds for this conversation, and \`parallel-agent trust\` gives a lasting one.`;
    const answer = this.#answers.get(version) ?? confirm(commandLine, detail, signal);
    this.#answers.set(version, answer);
    const isAllowed = await answer;
    if (isAllowed === undefined) this.#answers.delete(version);
    if (!isAllowed) throw new Error(`it ${concern}. Run \`parallel-agent trust\` to review and accept it.`);
  }
}
