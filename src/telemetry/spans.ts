import {
  type Attributes,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { type CallId, type CallInfo, type CallState, hasEnded, textOf } from "../contract/call.ts";
import type { AgentEvent } from "../contract/event.ts";
import type { TaskInfo } from "../contract/task.ts";
import { promptTokens } from "../contract/usage.ts";

/** A task, and the span of the call that started it. */
interface TaskOrigin {
  readonly task: TaskInfo;
  readonly parent?: Span;
}

/** Turns events into spans under the GenAI conventions: a turn, and below it each request and each call. */
export class Spans {
  readonly #tracer: Tracer;
  readonly #conversationId: () => string;
  readonly #withContent: boolean;
  readonly #calls = new Map<CallId, { call: CallInfo; knownAt: number; span?: Span }>();
  readonly #tasks = new Map<string, Spans>();
  readonly #origin: TaskOrigin | undefined;
  #turn: Span | undefined;
  #request: Span | undefined;
  /** The messages that the next request adds, and the turn's own prompts. */
  #input: object[] = [];
  #prompts: object[] = [];

  constructor(tracer: Tracer, conversationId: () => string, withContent: boolean, origin?: TaskOrigin) {
    this.#origin = origin;
    this.#tracer = tracer;
    this.#conversationId = conversationId;
    this.#withContent = withContent;
  }

  take(event: AgentEvent, at: number): void {
    switch (event.type) {
      case "turn_start": {
        const { task, parent } = this.#origin ?? {};
        const name = task ? "task" : "parallel-agent";
        this.#turn = this.#start("invoke_agent", name, at, parent, {
          "gen_ai.agent.name": name,
          "gen_ai.agent.id": task?.id,
        });
        // The model wrote the title, so it is content.
        if (task && this.#withContent) this.#turn.setAttribute("gen_ai.agent.description", task.title);
        break;
      }
      case "task": {
        const origin = { task: event.task, parent: this.#callSpan(event.task.call, at) };
        this.#tasks.set(event.task.id, new Spans(this.#tracer, this.#conversationId, this.#withContent, origin));
        break;
      }
      case "task_event":
        this.#tasks.get(event.task)?.take(event.event, at);
        break;
      case "task_end":
        this.#tasks.delete(event.task);
        break;
      case "user":
        for (const list of [this.#input, this.#prompts]) list.push(said("user", event.text));
        break;
      case "request":
        this.#endRequest(at);
        this.#request = this.#start("chat", event.model, at, this.#turn, { "gen_ai.request.model": event.model });
        this.#addContent(this.#request, "gen_ai.input.messages", this.#input.splice(0));
        break;
      case "retry":
        this.#request?.addEvent("retry", { attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason }, at);
        break;
      case "reply":
        this.#request?.setAttributes({
          "gen_ai.response.finish_reasons": [event.stopReason],
          "gen_ai.usage.input_tokens": promptTokens(event.usage),
          "gen_ai.usage.output_tokens": event.usage.output_tokens,
          "gen_ai.usage.cache_read.input_tokens": event.usage.cache_read_input_tokens,
          "gen_ai.usage.cache_creation.input_tokens": event.usage.cache_creation_input_tokens,
        });
        this.#addContent(this.#request, "gen_ai.output.messages", [
          { ...said("assistant", event.text), finish_reason: event.stopReason },
        ]);
        this.#request?.end(at);
        this.#request = undefined;
        break;
      case "call":
        this.#calls.set(event.call.id, { call: event.call, knownAt: at });
        break;
      case "call_state":
        this.#callState(event.id, event.state, at);
        break;
      case "turn_end": {
        const { outcome } = event;
        this.#endRequest(at);
        for (const { span } of this.#calls.values()) span?.end(at);
        this.#calls.clear();
        if (outcome.status !== "finished") markFailed(this.#turn, outcome.stopReason);
        this.#addContent(this.#turn, "gen_ai.input.messages", this.#prompts.splice(0));
        if ("text" in outcome)
          this.#addContent(this.#turn, "gen_ai.output.messages", [
            { ...said("assistant", outcome.text), finish_reason: outcome.stopReason },
          ]);
        this.#turn?.end(at);
        break;
      }
    }
  }

  #callState(id: CallId, state: CallState, at: number): void {
    if (state.status === "waiting" || state.status === "asking") return;
    const span = this.#callSpan(id, at);
    if (!hasEnded(state)) return;
    const response = textOf(state.result);
    span?.setAttribute("parallel_agent.call.status", state.status);
    if (state.status !== "done") markFailed(span, state.status);
    if (this.#withContent) {
      span?.setAttribute("gen_ai.tool.call.result", response);
      // The model is sent only the results of its own calls, and not those of their children.
      if (!this.#calls.get(id)?.call.parent)
        this.#input.push({ role: "tool", parts: [{ type: "tool_call_response", id, response }] });
    }
    span?.end(at);
    this.#calls.delete(id);
  }

  /** A span covers the time that its call ran, so overlap shows as it was. A parent begins with its first child. */
  #callSpan(id: CallId | undefined, at: number): Span | undefined {
    const known = id === undefined ? undefined : this.#calls.get(id);
    if (!known || known.span) return known?.span;
    const { call, knownAt } = known;
    known.span = this.#start("execute_tool", call.name, at, this.#callSpan(call.parent, at) ?? this.#turn, {
      "gen_ai.tool.name": call.name,
      "gen_ai.tool.call.id": call.id,
      "parallel_agent.call.rehearsal": call.rehearsal,
      "parallel_agent.call.wait_ms": Math.round(at - knownAt),
    });
    this.#addContent(known.span, "gen_ai.tool.call.arguments", call.input);
    return known.span;
  }

  #endRequest(at: number): void {
    markFailed(this.#request, "no_reply");
    this.#request?.end(at);
    this.#request = undefined;
  }

  #start(operation: string, subject: string, startTime: number, parent: Span | undefined, own: Attributes): Span {
    const attributes = {
      "gen_ai.operation.name": operation,
      "gen_ai.provider.name": "anthropic",
      "gen_ai.conversation.id": this.#conversationId(),
      ...own,
    };
    const kind = operation === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const context = parent ? trace.setSpan(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
    return this.#tracer.startSpan(`${operation} ${subject}`, { kind, startTime, attributes }, context);
  }

  #addContent(span: Span | undefined, name: string, value: unknown): void {
    if (this.#withContent) span?.setAttribute(name, JSON.stringify(value));
  }
}

const said = (role: string, content: string): object => ({ role, parts: [{ type: "text", content }] });

function markFailed(span: Span | undefined, type: string): void {
  span?.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
}
