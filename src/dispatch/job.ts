import { isDeepStrictEqual } from "node:util";
import type { CallId, CallInfo, CallState, Denier, Ending, Result } from "../contract/call.ts";
import { now } from "../contract/event.ts";
import { type Footprint, type Identities, kindOf, pathsIn, UNKNOWN } from "../contract/footprint.ts";
import type { CallDeclaration, Tool, ToolOutput } from "../contract/tool.ts";
import { type Claims, claimsOf, type Position } from "../schedule/claims.ts";
import { Exclusion } from "../schedule/exclusion.ts";
import type { Order, Place } from "../schedule/order.ts";
import { identify } from "../workspace/identity.ts";
import type { Admitted } from "./admit.ts";
import type { Dispatcher } from "./dispatcher.ts";
import type { Parent } from "./positions.ts";
import type { Staged } from "./rehearsal.ts";

export type Consent =
  /** `dryRun` is what the user saw, if the user was asked. */
  | { readonly kind: "allow"; readonly dryRun?: Staged }
  | { readonly kind: "deny"; readonly by: Denier; readonly why: string; readonly rules: readonly string[] }
  /** Its rehearsal failed, so there is nothing to ask about. */
  | { readonly kind: "fail"; readonly result: Result; readonly dryRun: Staged };

/** Where a call is among the calls of its reply. */
export interface Origin {
  /** Counted from 1, such as `3`, or `3.2` for a child of the third call. */
  readonly number: string;
  readonly position: Position;
  /** For a child: its parent, and its own place among the children, counted from 0. */
  readonly parent?: Parent & { readonly index: number };
}

/** Tracks one call's state and emits an event on each change. */
export class Job {
  readonly admitted: Exclude<Admitted, { kind: "fan-out" }>;
  readonly call: CallInfo;
  readonly tool: Tool | undefined;
  readonly origin: Origin;
  readonly place: Place;
  readonly output: Promise<ToolOutput>;
  declaration: CallDeclaration;
  identities: Identities;
  /** Set once a person has answered, or nobody could. */
  consent: Consent | undefined;
  /** Nothing but consent holds it back. */
  awaitsConsent = false;
  state: CallState = { status: "waiting", on: [] };
  /** When it began and ended, if it ran. */
  span: { readonly from: number; readonly to: number } | undefined;
  readonly #dispatcher: Dispatcher;
  readonly #order: Order;
  #exclusion: Exclusion | undefined;
  #waitsFor: readonly CallId[] = [];
  #after: CallId | undefined;
  #resolve: (output: ToolOutput) => void = () => {};

  constructor(admitted: Job["admitted"], origin: Origin, order: Order, dispatcher: Dispatcher) {
    this.#order = order;
    this.admitted = admitted;
    this.call = admitted.call;
    this.tool = admitted.tool;
    this.origin = origin;
    const { target, mentions, concern, folder } = admitted.kind === "runnable" ? admitted.task : {};
    this.declaration = { footprint: admitted.call.footprint ?? UNKNOWN, target, mentions, concern, folder };
    this.#dispatcher = dispatcher;
    this.identities = this.#identify();
    this.place = order.join(this.call.id, this.#claims(), () => this.#recheck());
    this.output = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  get footprint(): Footprint {
    return this.declaration.footprint;
  }

  get ended(): boolean {
    return this.place.state === "left";
  }

  get outlastsInterrupt(): boolean {
    return this.tool?.outlastsInterrupt === true && kindOf(this.footprint) !== "observation";
  }

  get runsConversations(): boolean {
    return this.admitted.kind === "runnable" && this.admitted.task.runsConversations === true;
  }

  /** Resolves when no conflicting call of another conversation runs. None starts until the exclusion is released. */
  acquireExclusion(): Promise<void> {
    const { footprint, identities, call, origin } = this;
    const { order, strategy } = this.#dispatcher;
    const request = { footprint, identities, strategy, position: origin.position, isEdit: call.undoable === true };
    this.#exclusion = new Exclusion(order);
    return this.#exclusion.acquire(call.id, request);
  }

  releaseExclusion(): void {
    this.#exclusion?.release();
  }

  waitFor(calls: readonly CallId[]): void {
    if (calls.length === 0 && this.#waitsFor.length === 0) return;
    this.#waitsFor = calls;
    this.#after = calls[0] ?? this.#after;
    if (this.state.status === "waiting") this.enter({ status: "waiting", on: calls });
  }

  setAsking(asking: boolean): void {
    if (!this.ended) this.enter(asking ? { status: "asking" } : { status: "waiting", on: this.#waitsFor });
  }

  enter(state: CallState): void {
    this.state = state;
    this.#dispatcher.emit({ type: "call_state", id: this.call.id, state });
  }

  end(ending: Ending, shorten?: ToolOutput["shorten"]): void {
    const { status, result } = ending;
    if (this.state.status === "running") this.span = { from: this.state.since, to: now() };
    this.#dispatcher.journal.append({ type: "result", id: this.call.id, status, result, after: this.#after });
    this.enter(ending);
    this.#order.leave(this.place);
    this.releaseExclusion();
    this.#resolve({ ...result, shorten });
  }

  #identify(): Identities {
    const paths = [...pathsIn(this.footprint.reads), ...pathsIn(this.footprint.writes)];
    return new Map(paths.map((path) => [path, identify(this.#dispatcher.root, path)]));
  }

  #claims(): Claims {
    return claimsOf(this.footprint, this.identities, this.#dispatcher.strategy, this.origin.position);
  }

  #recheck(): Claims | undefined {
    const declaration = this.admitted.kind === "runnable" ? this.admitted.task.redeclare?.() : undefined;
    const isRedeclared = declaration !== undefined && !isDeepStrictEqual(declaration, this.declaration);
    if (isRedeclared) this.declaration = declaration;
    const identities = this.#identify();
    const moved = [...identities].some(([path, { real, inode }]) => {
      const before = this.identities.get(path);
      return real !== before?.real || inode !== before.inode;
    });
    if (!moved && !isRedeclared) return undefined;
    this.identities = identities;
    // What was approved is no longer what would be touched. A refusal stands.
    if (moved && this.consent?.kind !== "deny") this.consent = undefined;
    return this.#claims();
  }
}
