import { isDeepStrictEqual } from "node:util";
import type { CallId, CallInfo, CallState, Ending } from "../contract/call.ts";
import { now } from "../contract/event.ts";
import { type Footprint, type Identities, kindOf, UNKNOWN } from "../contract/footprint.ts";
import type { HookAnswer, HookSubject } from "../contract/hooks.ts";
import type { CallDeclaration, RunnableCall, ToolOutput } from "../contract/tool.ts";
import { Exclusion } from "../schedule/exclusion.ts";
import { type Locks, locksOf } from "../schedule/locks.ts";
import type { Order, QueueEntry } from "../schedule/order.ts";
import type { PositionInReply, SingleCall } from "./admit.ts";
import { type Consent, hookCaller, identitiesOf } from "./consent.ts";
import type { Dispatcher } from "./dispatcher.ts";

type State =
  /** `on` has the earlier calls that it waits for. `consent` is set once the gate has decided. */
  | { readonly status: "waiting"; readonly on: readonly CallId[]; readonly consent?: Consent }
  | { readonly status: "asking"; readonly on: readonly CallId[] }
  /** Nothing holds the call back any more, and its intent is being written to the journal. */
  | { readonly status: "starting" }
  | { readonly status: "running"; readonly since: number }
  | { readonly status: "ended" };

export interface EndedCall {
  readonly call: CallInfo;
  readonly ending: Ending;
  readonly output: ToolOutput;
  /** When the call ran. It is absent if the call never did. */
  readonly span?: { readonly from: number; readonly to: number };
}

/** What the `PreToolUse` hooks have said about a call that they did not refuse. The notes go with its result. */
interface HookVerdict {
  readonly permission?: HookAnswer["permission"];
  readonly notes: readonly string[];
}

/** Tracks one call's state and emits an event on each change. */
export class ScheduledCall {
  /** A hook may replace it with a call that has another input. */
  admitted: SingleCall;
  readonly position: PositionInReply;
  readonly entry: QueueEntry<ScheduledCall>;
  readonly ended: Promise<EndedCall>;
  declaration: CallDeclaration;
  identities: Identities;
  locks: Locks;
  exclusion: Exclusion | undefined;
  hookAnswer: HookVerdict | undefined;
  /** Counts the times that a hook has changed the question about this call. An answer to an earlier one is void. */
  revision = 0;
  /** Resolves when the hooks have answered, or the call has ended. It is undefined if the call does not wait for any. */
  pendingHooks: Promise<void> | undefined;
  #onHooksDone: () => void = () => {};
  #isRewritten = false;
  readonly #dispatcher: Dispatcher;
  readonly #order: Order<ScheduledCall>;
  #state: State = { status: "waiting", on: [] };
  #lastBlocker: CallId | undefined;
  #resolve: (ended: EndedCall) => void = () => {};

  constructor(admitted: SingleCall, position: PositionInReply, order: Order<ScheduledCall>, dispatcher: Dispatcher) {
    this.admitted = admitted;
    this.position = position;
    this.#order = order;
    this.#dispatcher = dispatcher;
    this.declaration = this.#firstDeclaration();
    this.identities = identitiesOf(dispatcher.root, this.footprint);
    this.locks = locksOf(this, dispatcher.strategy);
    this.entry = order.join(this);
    this.ended = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    this.#awaitHooks();
  }

  get call(): CallInfo {
    return this.admitted.call;
  }

  /** Undefined if the call is invalid. */
  get runnable(): RunnableCall | undefined {
    return this.admitted.kind === "runnable" ? this.admitted.runnable : undefined;
  }

  /** The call as hooks see it. An invalid call never runs, so they do not see it. */
  get hookSubject(): HookSubject | undefined {
    const { admitted, call, declaration } = this;
    const { hooks, task } = this.#dispatcher;
    if (!hooks || admitted.kind !== "runnable") return undefined;
    return { call, tool: admitted.tool, declaration, task, caller: hookCaller(this.#dispatcher) };
  }

  get output(): Promise<ToolOutput> {
    return this.ended.then(({ output }) => output);
  }

  get footprint(): Footprint {
    return this.declaration.footprint;
  }

  get consent(): Consent | undefined {
    return this.#state.status === "waiting" ? this.#state.consent : undefined;
  }

  /** Also true of a call that has ended without running. */
  get hasStarted(): boolean {
    return !("on" in this.#state);
  }

  get hasEnded(): boolean {
    return this.#state.status === "ended";
  }

  get outlastsInterrupt(): boolean {
    return this.admitted.tool?.outlastsInterrupt === true && kindOf(this.footprint) !== "observation";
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
    this.hookAnswer = answer;
    if (rewritten || answer.permission?.decision === "ask") {
      this.revision++;
      if (this.consent?.kind !== "deny") this.setConsent(undefined);
    }
    if (rewritten) {
      [this.admitted, this.#isRewritten] = [rewritten, true];
      this.#order.refresh([this.entry]);
    }
    this.#endHooks();
  }

  /** Resolves when no conflicting call of another conversation runs. None starts until the exclusion is released. */
  acquireExclusion(): Promise<void> {
    const { footprint, identities, position, runnable } = this;
    const { order, strategy } = this.#dispatcher;
    this.exclusion = new Exclusion(order);
    return this.exclusion.acquire(
      { footprint, identities, position, isEdit: runnable?.supportsDryRun === true },
      strategy,
    );
  }

  /** Returns false if the call's paths now lead elsewhere or the queue has changed, so that it must be judged again. */
  tryToStart(): boolean {
    if (this.#order.refresh([this.entry]) || this.#order.blockers(this.entry).length > 0) return false;
    this.#state = { status: "starting" };
    return true;
  }

  beginRunning(since: number): void {
    this.#state = { status: "running", since };
    this.#announce(this.#state);
  }

  end(ending: Ending, more: Omit<ToolOutput, "content" | "isError">): void {
    const { status, result } = ending;
    const span = this.#state.status === "running" ? { from: this.#state.since, to: now() } : undefined;
    this.#state = { status: "ended" };
    this.#dispatcher.journal.append({ type: "result", id: this.call.id, status, result, after: this.#lastBlocker });
    this.#announce(ending);
    this.#endHooks();
    this.#order.leave(this.entry, { hasRun: span !== undefined });
    this.exclusion?.release();
    this.#resolve({
      call: this.call,
      ending,
      output: { content: result.content, isError: result.isError, ...more },
      span,
    });
  }

  /** Only the queue calls this, because it has to be rebuilt if the locks change. */
  recheck(): boolean {
    if (this.hasStarted) return false;
    const declaration = this.runnable?.redeclare?.() ?? this.#firstDeclaration();
    const isRewritten = this.#isRewritten;
    this.#isRewritten = false;
    const identities = identitiesOf(this.#dispatcher.root, declaration.footprint);
    const hasMoved = [...identities].some(([path, { real, inode }]) => {
      const before = this.identities.get(path);
      return real !== before?.real || inode !== before.inode;
    });
    if (!hasMoved && isDeepStrictEqual(declaration, this.declaration)) return false;
    this.declaration = declaration;
    this.identities = identities;
    this.locks = locksOf(this, this.#dispatcher.strategy);
    // An approval was for other files than the call would now touch, so it lapses. A denial stands.
    if (hasMoved && this.consent && this.consent.kind !== "deny") this.setConsent(undefined);
    // So does the word of a guard, unless the guard itself has moved the call.
    if (hasMoved && !isRewritten && this.hookAnswer) this.#awaitHooks();
    return true;
  }

  #firstDeclaration(): CallDeclaration {
    const { footprint = UNKNOWN } = this.call;
    const { target, mentions, concern, folder, lacksOverlay, approvalKey } = this.runnable ?? {};
    return { footprint, target, mentions, concern, folder, lacksOverlay, approvalKey };
  }

  #awaitHooks(): void {
    this.hookAnswer = undefined;
    const { hookSubject } = this;
    if (!hookSubject || !this.#dispatcher.hooks?.match("PreToolUse", hookSubject)) return;
    this.pendingHooks = new Promise((resolve) => {
      this.#onHooksDone = resolve;
    });
  }

  #endHooks(): void {
    this.pendingHooks = undefined;
    this.#onHooksDone();
  }

  #announce(state: CallState): void {
    this.#dispatcher.emit({ type: "call_state", id: this.call.id, state });
  }
}
