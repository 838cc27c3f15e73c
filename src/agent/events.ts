import { type AgentEvent, type Listener, now } from "../contract/event.ts";

/** Hands events to listeners. Notices from start-up are held for the first one. */
export class EventBus {
  readonly #listeners = new Set<Listener>();
  #held: AgentEvent[] | undefined = [];

  readonly emit = (event: AgentEvent): void => {
    if (event.type === "notice") this.#held?.push(event);
    const at = now();
    for (const listener of this.#listeners) listener(event, at);
  };

  /** The texts of the notices that no listener has taken yet. */
  get heldNotices(): string[] {
    return this.#held?.flatMap((event) => (event.type === "notice" ? event.text : [])) ?? [];
  }

  subscribe(listener: Listener): () => void {
    for (const event of this.#held ?? []) listener(event, now());
    this.#held = undefined;
    return this.watch(listener);
  }

  /** For a listener that shows nothing to the user, and so must not take the held notices. */
  watch(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
