import type { ToolLimits } from "../contract/tool.ts";

export interface SlotRequest {
  readonly rank: number;
  readonly tool: string;
  readonly limits?: ToolLimits;
  /** When it aborts, the request stops waiting and resolves without a slot. */
  readonly signal?: AbortSignal;
}

interface ToolQueue {
  readonly limits: ToolLimits;
  readonly waiting: (SlotRequest & { grant: (release: () => void) => void })[];
  readonly starts: number[];
  running: number;
}

/** Limits how many calls run at once, in all and for each tool. A free slot goes to the earliest call that is ready. */
export class Slots {
  readonly #queues = new Map<string, ToolQueue>();
  readonly #limit: () => number;
  #running = 0;
  #isGrantDue = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(limit: () => number) {
    this.#limit = limit;
  }

  /** Resolves to the function that gives the slot back. */
  take(request: SlotRequest): Promise<() => void> {
    const queue = this.#queues.get(request.tool) ?? {
      limits: request.limits ?? {},
      waiting: [],
      starts: [],
      running: 0,
    };
    this.#queues.set(request.tool, queue);
    return new Promise((grant) => {
      const index = queue.waiting.findLastIndex(({ rank }) => rank < request.rank) + 1;
      queue.waiting.splice(index, 0, { ...request, grant });
      // Adding the same listener again has no effect, so a batch of any size adds one.
      request.signal?.addEventListener("abort", this.#dropAborted, { once: true });
      if (request.signal?.aborted) this.#dropAborted();
      this.#grantSoon();
    });
  }

  /** Removes aborted requests at once, so that the timer of a slow rate does not keep the process alive for them. */
  readonly #dropAborted = (): void => {
    for (const { waiting } of this.#queues.values()) {
      for (const request of waiting.splice(0)) {
        if (request.signal?.aborted) request.grant(() => {});
        else waiting.push(request);
      }
    }
    this.#grantSoon();
  };

  // Granting waits a tick, so that a call that has just been unblocked can queue ahead of later ones.
  #grantSoon(): void {
    if (this.#isGrantDue) return;
    this.#isGrantDue = true;
    setImmediate(() => {
      this.#isGrantDue = false;
      this.#grant();
    });
  }

  #grant(): void {
    clearTimeout(this.#timer);
    while (this.#running < this.#limit()) {
      const queue = this.#earliestOpenQueue();
      const request = queue?.waiting.shift();
      if (!queue || !request) break;
      this.#running++;
      queue.running++;
      const { rate } = queue.limits;
      if (rate && queue.starts.push(performance.now()) > rate.calls) queue.starts.shift();
      request.grant(() => {
        this.#running--;
        queue.running--;
        this.#grantSoon();
      });
    }
    if (this.#running >= this.#limit()) return;
    // A call that still waits although a slot is free is held by its tool's rate, so only a timer can start it.
    const held = [...this.#queues.values()].filter((queue) => queue.waiting.length > 0 && hasRoom(queue));
    if (held.length > 0) this.#timer = setTimeout(() => this.#grant(), Math.min(...held.map(rateDelay)));
  }

  #earliestOpenQueue(): ToolQueue | undefined {
    let earliest: ToolQueue | undefined;
    let earliestRank = Infinity;
    for (const queue of this.#queues.values()) {
      const rank = queue.waiting[0]?.rank ?? Infinity;
      if (rank < earliestRank && hasRoom(queue) && rateDelay(queue) === 0) {
        earliest = queue;
        earliestRank = rank;
      }
    }
    return earliest;
  }
}

const hasRoom = ({ running, limits }: ToolQueue): boolean => running < (limits.concurrency ?? Infinity);

function rateDelay({ limits: { rate }, starts }: ToolQueue): number {
  if (!rate || starts.length < rate.calls) return 0;
  return Math.max(0, (starts[0] ?? 0) + rate.perMs - performance.now());
}
