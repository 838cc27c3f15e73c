import type { ToolLimits } from "../contract/tool.ts";

export interface SlotRequest {
  readonly rank: number;
  readonly tool: string;
  readonly limits?: ToolLimits;
  /** A call that was given up while it queued takes no slot. */
  readonly wanted: () => boolean;
  /** When it aborts, the request stops waiting and resolves without a slot. */
  readonly signal?: AbortSignal;
}

interface Queue {
  readonly limits: ToolLimits;
  readonly waiting: (SlotRequest & { grant: (release: () => void) => void })[];
  readonly starts: number[];
  running: number;
}

/** Load: how many calls are in flight, in all and per tool. A free slot goes to the earliest call that is ready. */
export class Slots {
  readonly #queues = new Map<string, Queue>();
  readonly #limit: () => number;
  #running = 0;
  #due = false;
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

  /** Otherwise the timer of a slow rate would keep the process alive for calls that will never run. */
  readonly #dropAborted = (): void => {
    for (const { waiting } of this.#queues.values()) {
      for (const request of waiting.splice(0)) {
        if (request.signal?.aborted) request.grant(() => {});
        else waiting.push(request);
      }
    }
    this.#grantSoon();
  };

  // Not at once: a call that the last one has just unblocked must get into the queue first.
  #grantSoon(): void {
    if (this.#due) return;
    this.#due = true;
    setImmediate(() => {
      this.#due = false;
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
    // Whatever still waits beside a free slot is held by its rate, which no release will come to lift.
    const held = [...this.#queues.values()].filter((queue) => queue.waiting.length > 0 && hasRoom(queue));
    if (held.length > 0) this.#timer = setTimeout(() => this.#grant(), Math.min(...held.map(rateDelay)));
  }

  #earliestOpenQueue(): Queue | undefined {
    let earliest: Queue | undefined;
    let earliestRank = Infinity;
    for (const queue of this.#queues.values()) {
      while (queue.waiting[0]?.wanted() === false) queue.waiting.shift();
      const rank = queue.waiting[0]?.rank ?? Infinity;
      if (rank < earliestRank && hasRoom(queue) && rateDelay(queue) === 0) {
        earliest = queue;
        earliestRank = rank;
      }
    }
    return earliest;
  }
}

const hasRoom = ({ running, limits }: Queue): boolean => running < (limits.concurrency ?? Infinity);

function rateDelay({ limits: { rate }, starts }: Queue): number {
  if (!rate || starts.length < rate.calls) return 0;
  return Math.max(0, (starts[0] ?? 0) + rate.perMs - performance.now());
}
