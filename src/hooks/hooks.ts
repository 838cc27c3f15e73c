import { setMaxListeners } from "node:events";
import { within } from "../../tools/common/deadline.ts";
import { type Hook, type HookEvent, matcherOf } from "../config/hooks.ts";
import { warnVia } from "../contract/event.ts";
import type { CallHooks, HookAnswer, HookCaller, HookSubject, TurnHooks } from "../contract/hooks.ts";
import type { Fields } from "../contract/json.ts";
import { hookRunner, type Reply } from "./run-hook.ts";
import { callFields, inputFrom, meetsCondition, namesOf, responseFor, textIn } from "./tool-names.ts";

/** How long the agent waits at its end for hooks that run in the background. */
const CLOSING_MS = 2000;
const NO_REASON = "It gave no reason.";

/** What a hook is told about the conversation. */
export interface HookSession {
  readonly id: string;
  readonly journal?: string;
  readonly source: "startup" | "resume" | "clear";
  /** In Claude Code's words, such as `default` or `acceptEdits`. */
  readonly permissionMode: () => string;
  readonly caller: () => HookCaller;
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
    const all = this.#hooks.map((hook) => ({ ...hook, matches: matcherOf(hook.matcher), run: hookRunner(hook, root) }));
    const chosenFor = (event: HookEvent, subject?: HookSubject): typeof all =>
      all.filter((hook) => {
        if (hook.event !== event) return false;
        if (subject) return namesOf(subject).some(hook.matches) && meetsCondition(hook, subject, root);
        // A prompt and a stop have nothing to match, so their matchers are ignored.
        return event !== "SessionStart" || hook.matches(source ?? "");
      });

    /** Hooks run together, except after a call, where two formatters would overwrite each other's work. */
    const fire = async (event: HookEvent, fields: Fields, signal: AbortSignal, subject?: HookSubject) => {
      const input = {
        session_id: session.id,
        transcript_path: session.journal ?? "/dev/null",
        cwd: root,
        permission_mode: session.permissionMode(),
        hook_event_name: event,
        ...(subject && callFields(subject, root)),
        ...fields,
      };
      const hooks = chosenFor(event, subject);
      const keyOf = (hook: Hook): string => JSON.stringify([hook.command, hook.args, hook.root]);
      const distinct = hooks.filter((hook, index) => hooks.findIndex((it) => keyOf(it) === keyOf(hook)) === index);
      const replies: Promise<Reply>[] = [];
      for (const { run, async } of distinct) {
        const reply = run(input, async ? this.#closed.signal : signal, subject?.caller ?? session.caller());
        if (async) {
          this.#background.add(reply);
          void reply.then(() => this.#background.delete(reply));
        } else {
          replies.push(reply);
          if (event === "PostToolUse") await reply;
        }
      }
      return Promise.all(replies);
    };
    return {
      match: (event, subject) => chosenFor(event, subject).length > 0,
      async beforeCall(subject, signal) {
        const replies = await fire("PreToolUse", {}, signal, subject);
        const updated = replies.findLast(({ input }) => input)?.input;
        return { ...answerOf(replies), input: updated && inputFrom(updated, subject, root) };
      },
      async afterCall(subject, result, signal) {
        const response = { tool_response: responseFor(subject, result, root) };
        const replies = await fire("PostToolUse", response, signal, subject);
        const output = replies.findLast((it) => it.output !== undefined)?.output;
        return { ...answerOf(replies), output: output === undefined ? undefined : textIn(output).toWellFormed() };
      },
      atSessionStart: async (signal) => {
        if (!source) return [];
        const replies = await fire("SessionStart", { source }, signal);
        if (!signal.aborted) source = undefined;
        const { block, stop, context } = answerOf(replies);
        // Nothing can block a start, so what the hook says against it is only shown.
        if (block ?? stop) warnVia(session.caller().emit)(`A SessionStart hook says: ${block ?? stop}`);
        return context;
      },
      noteCompaction() {
        source ??= "compact";
      },
      beforePrompt: async (prompt, signal) => answerOf(await fire("UserPromptSubmit", { prompt }, signal)),
      beforeStop: async (answer, isContinued, signal) => {
        const fields = { stop_hook_active: isContinued, last_assistant_message: answer };
        return answerOf(await fire("Stop", fields, signal));
      },
    };
  }

  async close(): Promise<void> {
    await within(CLOSING_MS, Promise.all(this.#background));
    this.#closed.abort();
    await Promise.all(this.#background);
  }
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
