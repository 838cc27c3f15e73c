import { isDeepStrictEqual } from "node:util";
import type { CallId, CallInfo, CallState, Ending } from "../contract/call.ts";
import { now } from "../contract/event.ts";
import { type Footprint, type Identities, kindOf, UNKNOWN } from "../contract/footprint.ts";
import type { HookAnswer, HookSubject } from "../contract/hooks.ts";
import type { CallDeclaration, RunnableCall, ToolOutput } from "../contract/tool.ts";
import { type Deferred, deferred } from "../contract/waiting.ts";
import { exclusionPhases, type Locks, locksOf, type Position } from "../schedule/locks.ts";
import { Order, type QueueEntry } from "../schedule/order.ts";
import type { Parent, SingleCall } from "./admit.ts";
import { type Consent, hookCaller, identitiesOf } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";

interface PositionInReply extends Position {
  /** Counted from 1, such as `3`, or `3.2` for a child of the third call. */
  readonly number: string;
  readonly parent?: Parent;
}

let batches = 0;

/** The calls of one batch or program. */
export class CallQueue {
  readonly dispatcher: Dispatcher;
  readonly order: Order<ScheduledCall>;
  /** The calls that have not ended, in order. */
  readonly calls = new Set<ScheduledCall>();
  readonly #batch = String(++batches);
  #stage = 0;

  constructor(dispatcher: Dispatcher, order = new Order<ScheduledCall>()) {
    this.dispatcher = dispatcher;
    this.order = order;
  }

  add(admitted: SingleCall, number = ""): ScheduledCall {
    const { call, tool, parent } = admitted;
    const { footprint = UNKNOWN } = call;
    const isInList = parent?.plan.list === "step";
    // After a call that passed a list, even a call that passes one value to a tool that takes lists is the next step.
    const beginsStep = isInList ? parent.index === 0 : this.#stage > 0 && tool?.takesList === true;
    if (beginsStep) this.#stage++;
    const scheduled = new ScheduledCall(admitted, this, {
      number,
      parent,
      batch: this.#batch,
      stage: this.#stage,
      isStep: isInList || beginsStep,
      isFileRead: tool?.readsFiles === true && kindOf(footprint) === "observation" && footprint.role === undefined,
      group: parent?.plan.list === "group" ? parent.call.id : undefined,
      lane: call.toolset,
    });
    this.calls.add(scheduled);
    return scheduled;
  }
}

type State =
  /** `on` has the earlier calls that it waits for. `consent` is set once the gate has decided. */
  | { readonly status: "waiting" | "asking"; readonly on: readonly CallId[]; readonly consent?: Consent }
  /** Until `since` is set, the call's intent is being written to the journal. */
  | { readonly status: "started"; readonly since?: number }
  | { readonly status: "ended" };

export interface EndedCall {
  readonly call: CallInfo;
  readonly ending: Ending;
  readonly output: ToolOutput;
  /** When the call ran. It is absent if the call never did. */
  readonly span?: { readonly from: number; readonly to: number };
}

/** What the `PreToolUse` hooks have said about a call that they did not refuse. The notes go with its result. */
type HookVerdict = Pick<HookAnswer, "permission"> & { readonly notes: readonly string[] };

/** Tracks one call's state and emits an event on each change. */
export class ScheduledCall {
  /** A hook may replace it with a call that has another input. */
  admitted: SingleCall;
  readonly position: PositionInReply;
  readonly entry: QueueEntry<ScheduledCall>;
  readonly ended = deferred<EndedCall>();
  declaration: CallDeclaration;
  identities: Identities;
  locks: Locks;
  hookAnswer: HookVerdict | undefined;
  /** Counts the times that a hook has changed the question about this call. An answer to an earlier one is void. */
  revision = 0;
  /** Resolves when the hooks have answered, or the call has ended. It is undefined if the call does not wait for any. */
  pendingHooks: Deferred | undefined;
  readonly dispatcher: Dispatcher;
  readonly #queue: CallQueue;
  /** Its places in the queue that all conversations share. */
  readonly #sharedEntries: QueueEntry[] = [];
  #state: State = { status: "waiting", on: [] };
  #lastBlocker: CallId | undefined;

  constructor(admitted: SingleCall, queue: CallQueue, position: PositionInReply) {
    this.admitted = admitted;
    this.position = position;
    this.dispatcher = queue.dispatcher;
    this.#queue = queue;
    this.declaration = declarationIn(admitted.runnable ?? admitted.call);
    this.identities = identitiesOf(this.dispatcher.root, this.footprint);
    this.locks = locksOf(this, this.dispatcher.strategy);
    this.entry = queue.order.join(this);
    this.#awaitHooks();
  }

  get call(): CallInfo {
    return this.admitted.call;
  }

  /** Undefined if the call is invalid. */
  get runnable(): RunnableCall | undefined {
    return this.admitted.runnable;
  }

  /** The call as the hooks of this event see it. It is undefined if none matches, or if the call is invalid. */
  subjectOf(event: "PreToolUse" | "PostToolUse"): HookSubject | undefined {
    const { admitted, call, declaration, dispatcher } = this;
    if (!dispatcher.hooks || !admitted.runnable) return undefined;
    const subject = { call, tool: admitted.tool, declaration, task: dispatcher.task, caller: hookCaller(dispatcher) };
    return dispatcher.hooks.match(event, subject) ? subject : undefined;
  }

  get footprint(): Footprint {
    return this.declaration.footprint;
  }

  get isObservation(): boolean {
    return kindOf(this.footprint) === "observation";
  }

  get consent(): Consent | undefined {
    return "on" in this.#state ? this.#state.consent : undefined;
  }

  /** Also true of a call that has ended without running. */
  get hasStarted(): boolean {
    return !("on" in this.#state);
  }

  get hasEnded(): boolean {
    return this.#state.status === "ended";
  }

  get outlastsInterrupt(): boolean {
    return this.admitted.tool?.outlastsInterrupt === true && !this.isObservation;
  }

  /** Some of the earlier calls that it still has to wait for, the latest first. Empty only if there are none. */
  blockers(): QueueEntry<ScheduledCall>[] {
    return this.#queue.order.blockers(this.entry);
  }

  waitFor(on: readonly CallId[]): void {
    const state = this.#state;
    if (!("on" in state) || (on.length === 0 && state.on.length === 0)) return;
    this.#lastBlocker = on[0] ?? this.#lastBlocker;
    this.#state = { ...state, on };
    if (state.status === "waiting") this.#announce({ status: "waiting", on });
  }

  beginAsking(): void {
    if (this.#state.status !== "waiting") return;
    this.#state = { status: "asking", on: this.#state.on };
    this.#announce({ status: "asking" });
  }

  /** Ends the call's question, if it has one. Without a `consent`, the call has to be judged again. */
  setConsent(consent: Consent | undefined): void {
    const state = this.#state;
    if (!("on" in state)) return;
    this.#state = { status: "waiting", on: state.on, consent };
    if (state.status === "asking") this.#announce({ status: "waiting", on: state.on });
  }

  /** The user may have approved the call while it waited. That approval lapses if a hook asks, or rewrites the call. */
  takeHookAnswer(answer: HookVerdict, rewritten?: SingleCall): void {
    if (this.hasStarted) return;
    if (rewritten || answer.permission?.decision === "ask") {
      this.revision++;
      if (this.consent?.kind !== "deny") this.setConsent(undefined);
    }
    if (rewritten) {
      this.admitted = rewritten;
      this.#queue.order.refresh([this.entry]);
    }
    // The answer is kept only now, so that it does not lapse when the hook itself has moved the call.
    this.hookAnswer = answer;
    this.#endHooks();
  }

  /**
   * Resolves when no conflicting call of another conversation runs. None starts until the exclusion is released. A call
   * joins the shared queue only when nothing else holds it back, and waits only for calls that joined before it. So no
   * call starves, none deadlocks, and none waits for a reply or a question of another conversation.
   */
  async acquireExclusion(): Promise<void> {
    const { activity, strategy } = this.dispatcher;
    for (const keys of exclusionPhases(this, strategy, this.runnable?.supportsDryRun === true)) {
      if (this.hasEnded) return;
      // The calls of one batch form a group, because the batch's own queue has already put them in order.
      const entry = activity.order.join({ locks: { group: this.position.batch, ...keys } });
      this.#sharedEntries.push(entry);
      await activity.order.waitForTurn(entry);
    }
  }

  releaseExclusion(): void {
    for (const entry of this.#sharedEntries.splice(0)) this.dispatcher.activity.order.leave(entry);
  }

  /** Returns false if the call's paths now lead elsewhere or the queue has changed, so that it must be judged again. */
  tryToStart(): boolean {
    if (this.#queue.order.refresh([this.entry]) || this.blockers().length > 0) return false;
    this.#state = { status: "started" };
    return true;
  }

  beginRunning(since: number): void {
    this.#state = { status: "started", since };
    this.#announce({ status: "running" });
  }

  end(ending: Ending, output: ToolOutput = ending.result): void {
    const { status, result } = ending;
    const since = this.#state.status === "started" ? this.#state.since : undefined;
    const span = since === undefined ? undefined : { from: since, to: now() };
    this.#state = { status: "ended" };
    this.#queue.calls.delete(this);
    this.dispatcher.journal.append({ type: "result", id: this.call.id, status, result, after: this.#lastBlocker });
    this.#announce(ending);
    this.#endHooks();
    this.#queue.order.leave(this.entry, { hasRun: span !== undefined });
    this.releaseExclusion();
    this.ended.resolve({ call: this.call, ending, output, span });
  }

  /** Only the queue calls this, because it has to be rebuilt if the locks change. */
  recheck(): boolean {
    if (this.hasStarted) return false;
    const declaration = declarationIn(this.runnable?.redeclare?.() ?? this.runnable ?? this.call);
    const identities = identitiesOf(this.dispatcher.root, declaration.footprint);
    const hasMoved = [...identities].some(([path, { real, inode }]) => {
      const before = this.identities.get(path);
      return real !== before?.real || inode !== before.inode;
    });
    if (!hasMoved && isDeepStrictEqual(declaration, this.declaration)) return false;
    this.declaration = declaration;
    this.identities = identities;
    this.locks = locksOf(this, this.dispatcher.strategy);
    // An approval was for other files than the call would now touch, so it lapses. A denial stands.
    if (hasMoved && this.consent && this.consent.kind !== "deny") this.setConsent(undefined);
    // So does the word of a guard.
    if (hasMoved && this.hookAnswer) this.#awaitHooks();
    return true;
  }

  #awaitHooks(): void {
    this.hookAnswer = undefined;
    if (this.subjectOf("PreToolUse")) this.pendingHooks = deferred();
  }

  #endHooks(): void {
    this.pendingHooks?.resolve();
    this.pendingHooks = undefined;
  }

  #announce(state: CallState): void {
    this.dispatcher.emit({ type: "call_state", id: this.call.id, state });
  }
}

/** Gives every declaration the same fields, so that two which say the same are equal. */
function declarationIn(source: Partial<CallDeclaration>): CallDeclaration {
  const { footprint = UNKNOWN, target, mentions, concern, folder, lacksOverlay, approvalKey } = source;
  return { footprint, target, mentions, concern, folder, lacksOverlay, approvalKey };
}
