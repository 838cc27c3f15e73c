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
import type { Listener } from "../contract/event.ts";
import type { TaskInfo } from "../contract/task.ts";
import { promptTokens } from "../contract/usage.ts";

interface Trace {
  readonly tracer: Tracer;
  readonly conversationId: () => string;
  /** Whether prompts, replies and the inputs and results of calls are recorded. */
  readonly withContent: boolean;
}

/**
 * Turns events into spans under the GenAI conventions: a turn, and below it each request and each call. For a task's
 * events, `taskCall` is the span of the call that started it.
 */
export function spanListener(options: Trace, task?: TaskInfo, taskCall?: Span): Listener {
  const { tracer, conversationId, withContent } = options;
  const calls = new Map<CallId, { call: CallInfo; knownAt: number; span?: Span }>();
  const tasks = new Map<string, Listener>();
  /** The messages that the next request adds, and the turn's own prompts. */
  const input: object[] = [];
  const prompts: object[] = [];
  let turn: Span | undefined;
  let request: Span | undefined;

  function start(operation: string, subject: string, at: number, parent: Span | undefined, own: Attributes): Span {
    const attributes = {
      "gen_ai.operation.name": operation,
      "gen_ai.provider.name": "anthropic",
      "gen_ai.conversation.id": conversationId(),
      ...own,
    };
    const kind = operation === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const context = parent ? trace.setSpan(ROOT_CONTEXT, parent) : ROOT_CONTEXT;
    return tracer.startSpan(`${operation} ${subject}`, { kind, startTime: at, attributes }, context);
  }

  function addContent(span: Span | undefined, name: string, value: unknown): void {
    if (withContent) span?.setAttribute(name, JSON.stringify(value));
  }

  function addAnswer(span: Span | undefined, { text, stopReason }: { text: string; stopReason: unknown }): void {
    addContent(span, "gen_ai.output.messages", [{ ...said("assistant", text), finish_reason: stopReason }]);
  }

  function endRequest(at: number, failure?: string): void {
    if (failure) markFailed(request, failure);
    request?.end(at);
    request = undefined;
  }

  /** A span covers the time that its call ran, so overlap shows as it was. A parent begins with its first child. */
  function callSpan(id: CallId | undefined, at: number): Span | undefined {
    const known = id === undefined ? undefined : calls.get(id);
    if (!known || known.span) return known?.span;
    const { call, knownAt } = known;
    known.span = start("execute_tool", call.name, at, callSpan(call.parent, at) ?? turn, {
      "gen_ai.tool.name": call.name,
      "gen_ai.tool.call.id": call.id,
      "parallel_agent.call.rehearsal": call.rehearsal,
      "parallel_agent.call.wait_ms": Math.round(at - knownAt),
    });
    addContent(known.span, "gen_ai.tool.call.arguments", call.input);
    return known.span;
  }

  function takeState(id: CallId, state: CallState, at: number): void {
    if (state.status === "waiting" || state.status === "asking") return;
    const span = callSpan(id, at);
    if (!hasEnded(state)) return;
    const response = textOf(state.result);
    span?.setAttribute("parallel_agent.call.status", state.status);
    if (state.status !== "done") markFailed(span, state.status);
    if (withContent) span?.setAttribute("gen_ai.tool.call.result", response);
    // The model is sent only the results of its own calls, and not those of their children.
    if (withContent && !calls.get(id)?.call.parent)
      input.push({ role: "tool", parts: [{ type: "tool_call_response", id, response }] });
    span?.end(at);
    calls.delete(id);
  }

  return (event, at) => {
    switch (event.type) {
      case "turn_start": {
        const name = task ? "task" : "parallel-agent";
        turn = start("invoke_agent", name, at, taskCall, { "gen_ai.agent.name": name, "gen_ai.agent.id": task?.id });
        // The model wrote the title, so it is content.
        if (task && withContent) turn.setAttribute("gen_ai.agent.description", task.title);
        break;
      }
      case "task":
        tasks.set(event.task.id, spanListener(options, event.task, callSpan(event.task.call, at)));
        break;
      case "task_event":
        tasks.get(event.task)?.(event.event, at);
        break;
      case "task_end":
        tasks.delete(event.task);
        break;
      case "user":
        for (const list of [input, prompts]) list.push(said("user", event.text));
        break;
      case "request":
        endRequest(at, "no_reply");
        request = start("chat", event.model, at, turn, { "gen_ai.request.model": event.model });
        addContent(request, "gen_ai.input.messages", input.splice(0));
        break;
      case "retry":
        request?.addEvent("retry", { attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason }, at);
        break;
      case "reply":
        request?.setAttributes({
          "gen_ai.response.finish_reasons": [event.stopReason],
          "gen_ai.usage.input_tokens": promptTokens(event.usage),
          "gen_ai.usage.output_tokens": event.usage.output_tokens,
          "gen_ai.usage.cache_read.input_tokens": event.usage.cache_read_input_tokens,
          "gen_ai.usage.cache_creation.input_tokens": event.usage.cache_creation_input_tokens,
        });
        addAnswer(request, event);
        endRequest(at);
        break;
      case "call":
        calls.set(event.call.id, { call: event.call, knownAt: at });
        break;
      case "call_state":
        takeState(event.id, event.state, at);
        break;
      case "turn_end":
        endRequest(at, "no_reply");
        for (const { span } of calls.values()) span?.end(at);
        calls.clear();
        if (event.outcome.status !== "finished") markFailed(turn, event.outcome.stopReason);
        addContent(turn, "gen_ai.input.messages", prompts.splice(0));
        if ("text" in event.outcome) addAnswer(turn, event.outcome);
        turn?.end(at);
    }
  };
}

const said = (role: string, content: string): object => ({ role, parts: [{ type: "text", content }] });

function markFailed(span: Span | undefined, type: string): void {
  span?.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
}
