import { type OverdueCall, type ToolLimits, ToolUsage } from "../contract/tool.ts";
import { deferred } from "../contract/waiting.ts";

export interface SlotRequest {
  readonly rank: number;
  readonly tool: string;
  readonly limits?: ToolLimits;
  readonly usage?: ToolUsage;
  /** A call that will be skipped anyway stops waiting, and uses up none of the rate. */
  readonly isWithdrawn?: () => boolean;
  /** When it aborts, the request stops waiting and resolves without a slot. */
  readonly signal?: AbortSignal;
}

/** Gives a slot back. A call whose work goes on keeps its place in its tool's limit, and the lock keys that it `holds`. */
export type Release = (overdue?: { readonly until: Promise<unknown>; readonly holds: readonly string[] }) => void;

/** Other calls wait this long for a call that has outlived its time-out, and are then skipped. */
const OVERDUE_WAIT_MS = 10_000;

interface ToolQueue {
  readonly limits: ToolLimits;
  readonly waiting: (SlotRequest & { grant: (release: Release) => void })[];
  readonly usage: ToolUsage;
}

/** Limits how many calls run at once, in all and for each tool. A free slot goes to the earliest call that is ready. */
export class Slots {
  readonly #queues = new Map<string, ToolQueue>();
  readonly limit: () => number;
  #running = 0;
  #isGrantDue = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(limit: () => number) {
    this.limit = limit;
  }

  /** It resolves without a slot if the tool `isBlocked`. */
  take(request: SlotRequest): Promise<Release> {
    const { tool, limits = {}, usage } = request;
    const queue = this.#queues.get(tool) ?? { limits, waiting: [], usage: usage ?? new ToolUsage() };
    this.#queues.set(tool, queue);
    return new Promise((grant) => {
      const index = queue.waiting.findLastIndex(({ rank }) => rank < request.rank) + 1;
      queue.waiting.splice(index, 0, { ...request, grant });
      // Adding the same listener again has no effect, so a batch of any size adds one.
      request.signal?.addEventListener("abort", this.#dropAborted, { once: true });
      if (request.signal?.aborted) this.#dropAborted();
      this.#grantSoon();
    });
  }

  /** Whether overdue calls that will not end have all of a tool's slots, or hold one of these keys. */
  isBlocked(tool: string, keys: readonly string[] = []): boolean {
    const queue = this.#queues.get(tool);
    if (!queue || queue.usage.overdue.size === 0) return false;
    const stuck = [...queue.usage.overdue].filter(({ isStuck }) => isStuck);
    return stuck.length >= (queue.limits.concurrency ?? Infinity) || stuck.some((call) => holdsAny(call, keys));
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
  readonly #grantSoon = (): void => {
    if (this.#isGrantDue) return;
    this.#isGrantDue = true;
    setImmediate(() => {
      this.#isGrantDue = false;
      this.#grant();
    });
  };

  #grant(): void {
    clearTimeout(this.#timer);
    for (const [tool, { waiting }] of this.#queues) {
      while (waiting[0] && (waiting[0].isWithdrawn?.() || this.isBlocked(tool))) waiting.shift()?.grant(() => {});
    }
    const queues = [...this.#queues.values()];
    while (this.#running < this.limit()) {
      const [queue] = queues.filter((it) => isReady(it) && rateDelay(it) === 0).sort((a, b) => rankOf(a) - rankOf(b));
      const request = queue?.waiting.shift();
      if (!queue || !request) break;
      this.#running++;
      const { usage, limits } = queue;
      usage.running++;
      if (limits.rate && usage.starts.push(performance.now()) > limits.rate.calls) usage.starts.shift();
      request.grant((overdue) => {
        this.#running--;
        this.#grantSoon();
        void giveBack(usage, overdue);
      });
    }
    for (const { waiting, usage } of queues) {
      if (waiting.length > 0) usage.watchers.add(this.#grantSoon);
      else usage.watchers.delete(this.#grantSoon);
    }
    // A call that still waits although a slot is free is held by its tool's rate, so only a timer can start it.
    const held = this.#running < this.limit() ? queues.filter(isReady) : [];
    if (held.length > 0) this.#timer = setTimeout(() => this.#grant(), Math.min(...held.map(rateDelay)));
  }
}

async function giveBack(usage: ToolUsage, overdue: Parameters<Release>[0]): Promise<void> {
  if (overdue) {
    const waitedFor = deferred();
    const call: OverdueCall = { holds: overdue.holds, waitedFor: waitedFor.promise, isStuck: false };
    const timer = setTimeout(() => {
      call.isStuck = true;
      for (const watcher of usage.watchers) watcher();
      waitedFor.resolve();
    }, OVERDUE_WAIT_MS);
    usage.overdue.add(call);
    await overdue.until;
    clearTimeout(timer);
    usage.overdue.delete(call);
    waitedFor.resolve();
  }
  usage.running--;
  for (const watcher of usage.watchers) watcher();
}

/** Waits a while for the overdue calls that hold one of these keys. */
export function waitForOverdue({ overdue }: ToolUsage, keys: readonly string[]): Promise<unknown> {
  return Promise.all([...overdue].flatMap((call) => (holdsAny(call, keys) ? call.waitedFor : [])));
}

const holdsAny = ({ holds }: OverdueCall, keys: readonly string[]): boolean => holds.some((key) => keys.includes(key));

const rankOf = ({ waiting }: ToolQueue): number => waiting[0]?.rank ?? Infinity;

/** Whether a call waits, and its tool's concurrency has room for it. */
const isReady = ({ waiting, usage, limits }: ToolQueue): boolean =>
  waiting.length > 0 && usage.running < (limits.concurrency ?? Infinity);

function rateDelay({ limits: { rate }, usage: { starts } }: ToolQueue): number {
  if (!rate || starts.length < rate.calls) return 0;
  return Math.max(0, (starts[0] ?? 0) + rate.perMs - performance.now());
}
