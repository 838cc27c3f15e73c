import { existsSync } from "node:fs";
import type { Agent, AgentStatus } from "../contract/agent.ts";
import type { Listener, Outcome } from "../contract/event.ts";
import type { Approver } from "../contract/gate.ts";
import { wordsIn } from "../contract/model.ts";
import { addUsage, NO_USAGE } from "../contract/usage.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { Conversation } from "../loop/conversation.ts";
import { isOwnNote } from "../loop/notes.ts";
import { newSession, resumeSession, type Session, unsavedSession } from "../session/session.ts";
import { claimFor, deleteStored, findStored, latestStored } from "../session/store.ts";
import type { Tracer } from "../telemetry/tracer.ts";
import { formatCost } from "../view/format.ts";
import { visibleLine } from "../view/visible.ts";
import type { AgentFlags } from "./arguments/agent.ts";
import { Events } from "./events.ts";
import { dispatcherFor, openRuntime, type Runtime, setupFor } from "./runtime.ts";
import { checkModel, contextWindowOf, loadSettings, type Settings } from "./settings.ts";

/** `adjust` has the last word on the settings. */
export async function openAgent(
  flags: AgentFlags,
  adjust?: (settings: Settings) => void | Promise<void>,
): Promise<LiveAgent> {
  const events = new Events();
  const settings = await loadSettings(flags, events.emit);
  await adjust?.(settings);
  const { root } = settings;
  const stored =
    flags.resume !== undefined ? findStored(flags.resume) : flags.continue ? latestStored(root) : undefined;
  if (stored) claimFor(stored, root);
  const fresh = (): Session => (flags.save === false ? unsavedSession() : newSession(root, events.emit));
  const session = stored ? resumeSession(stored, root, events.emit) : fresh();
  const { model } = session.history;
  if (model && !flags.model && !process.env.ANTHROPIC_MODEL) {
    checkModel(settings, model);
    settings.choices = { ...settings.choices, model };
  }
  const runtime = await openRuntime(settings, events.emit);
  return new LiveAgent({ runtime, events, session, fresh, tracer: await openTracer() });
}

export async function openTracer(): Promise<Tracer | undefined> {
  const { OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, OTEL_SDK_DISABLED } = process.env;
  if (!(OTEL_EXPORTER_OTLP_ENDPOINT || OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) || OTEL_SDK_DISABLED === "true")
    return undefined;
  if (process.env.OTEL_TRACES_EXPORTER === "none") return undefined;
  return (await import("../telemetry/tracer.ts")).openTracer((text) => process.stderr.write(`${visibleLine(text)}\n`));
}

interface Parts {
  readonly runtime: Runtime;
  readonly events: Events;
  readonly session: Session;
  /** Makes the session that /clear moves on to. */
  readonly fresh: () => Session;
  readonly tracer?: Tracer;
}

export class LiveAgent implements Agent {
  readonly runtime: Runtime;
  session: Session;
  conversation: Conversation;
  /** The current conversation's. */
  dispatcher: Dispatcher;
  /** By this process, over all its conversations. */
  spent = NO_USAGE;
  readonly #parts: Parts;
  #closed: Promise<void> | undefined;

  constructor(parts: Parts) {
    const { runtime, events, session, tracer } = parts;
    this.#parts = parts;
    this.runtime = runtime;
    this.session = session;
    this.dispatcher = dispatcherFor(runtime, session);
    this.conversation = this.#converse();
    events.watch((event) => {
      if (event.type === "spent") this.spent = addUsage(this.spent, event.usage);
    });
    if (tracer) events.watch(tracer.listener(() => this.session.id));
  }

  status(): AgentStatus {
    const { settings } = this.runtime;
    const { root, strategy, choices } = settings;
    const { id, history } = this.session;
    const contextWindow = contextWindowOf(settings);
    return {
      id,
      root,
      model: choices.model,
      strategy,
      parallel: choices.parallel,
      contextWindow,
      totals: history.totals,
      pastCalls: history.pastCalls,
    };
  }

  subscribe(listener: Listener): () => void {
    return this.#parts.events.subscribe(listener);
  }

  setApprover(approver: Approver): void {
    this.runtime.approver = approver;
  }

  async send(text: string, data?: string): Promise<Outcome> {
    const isNew = this.session.history.messages.length === 0;
    const outcome = await this.conversation.send(text, data);
    // With no key, say, nothing was sent. Saved, this would hide the conversation that --continue is meant to find.
    const { stored, history } = this.session;
    const wasRefusedHere =
      outcome.status === "failed" && outcome.fault === "usage" && history.totals.contextTokens === 0;
    if (isNew && wasRefusedHere && stored && existsSync(stored.journal)) {
      this.clear();
      deleteStored(stored);
    }
    return outcome;
  }

  queue(text: string): void {
    this.conversation.queue(text);
  }

  unqueue(): string[] {
    return this.conversation.unqueue();
  }

  interrupt(): void {
    this.conversation.interrupt();
  }

  transcript(): ReturnType<Agent["transcript"]> {
    return this.session.history.messages.flatMap(({ role, content }) => {
      const texts =
        role === "assistant" ? [wordsIn(content)] : content.map((block) => (block.type === "text" ? block.text : ""));
      return texts.filter((text) => text && !isOwnNote(text)).map((text) => ({ role, text }));
    });
  }

  /** Moves on to a new conversation. The old one stays saved. */
  clear(): void {
    this.session.close();
    this.session = this.#parts.fresh();
    this.dispatcher = dispatcherFor(this.runtime, this.session);
    this.conversation = this.#converse();
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      this.interrupt();
      this.interrupt();
      await this.conversation.idle;
      await Promise.all([this.runtime.offer.close(), this.#parts.tracer?.close()]);
      this.session.close();
    })();
    return this.#closed;
  }

  #converse(): Conversation {
    const { runtime, session } = this;
    const { maxCost } = runtime.settings.flags;
    const overBudget = (): string | undefined => {
      const cost = this.spent.cost_usd;
      if (maxCost === undefined || (cost !== null && cost < maxCost)) return undefined;
      return `Stopped at --max-cost ${maxCost}, having spent ${formatCost(cost)}.`;
    };
    return new Conversation({ ...setupFor(runtime, this.dispatcher, session.history), overBudget });
  }
}
