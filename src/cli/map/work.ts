import { setMaxListeners } from "node:events";
import type { BatchService } from "../../contract/batches.ts";
import { type Emit, now } from "../../contract/event.ts";
import type { Usage } from "../../contract/usage.ts";
import { Budget } from "../../map/budget.ts";
import { runJob } from "../../map/job.ts";
import type { Ledger } from "../../map/ledger.ts";
import type { Output } from "../../map/output.ts";
import { Rounds } from "../../map/rounds.ts";
import { promptOf, type Row } from "../../map/rows.ts";
import type { Verdict } from "../../map/state-records.ts";
import { BATCH_DISCOUNT } from "../../model/batch-result.ts";
import { usageOf } from "../../model/cost.ts";
import { factsOf } from "../../model/models.ts";
import { Pace } from "../../model/pace.ts";
import { streamingModel } from "../../model/streaming.ts";
import { MapJournal } from "../../session/map-journal.ts";
import { unsavedSession } from "../../session/session.ts";
import { openTracer } from "../agent.ts";
import type { MapFlags } from "../arguments/bulk.ts";
import { handleInterrupts } from "../exit.ts";
import { dispatcherFor, type Runtime } from "../runtime.ts";
import { applySchema } from "../shape.ts";
import { Breaker } from "./breaker.ts";
import type { RowContext } from "./context.ts";
import type { Plan } from "./plan.ts";
import { prefixOf } from "./prefix.ts";
import { advanceRow } from "./row.ts";

/** No model caches fewer than 512 tokens. */
const SHORTEST_CACHED_BYTES = 1500;
/** A row that only builds or takes in a batch's request waits for the disk alone, and many share one wait. */
const BATCH_JOBS = 128;
const JOBS = 8;

export interface Work {
  readonly flags: MapFlags;
  readonly plan: Plan;
  readonly runtime: Runtime;
  readonly service: BatchService;
  readonly ledger: Ledger;
  readonly output: Output;
  readonly onEnd: (row: Row, verdict: Verdict) => void;
  readonly tell: (text: string) => void;
}

/** Runs the rows. Gives what stopped it early, if anything did. */
export async function work(parts: Work, todo: readonly Row[]): Promise<Error | "interrupt" | "budget" | undefined> {
  const { flags, plan, runtime, service, ledger, output, onEnd, tell } = parts;
  const [stop, second] = [new AbortController(), new AbortController()];
  const { signal } = stop;
  setMaxListeners(0, signal);
  handleInterrupts(() => (signal.aborted ? second : stop).abort("interrupt"));

  const hasTools = plan.recipe.tools !== "";
  const shape = plan.schema && applySchema(runtime, plan.schema);
  const dispatcher = dispatcherFor(runtime, unsavedSession());
  const mapJournal = new MapJournal(runtime.settings.root, flags.out, runtime.emit);
  const budget = budgetFor(parts);
  const rounds = new Rounds({ service, ledger, budget, tell });
  const [tracer, breaker] = [await openTracer(), new Breaker()];
  const { table, template } = plan;
  const { opening } = template;
  const listenerFor = ({ number }: Row): Emit => {
    const trace = tracer?.listener(() => `${flags.out}#${number}`);
    return (event) => {
      trace?.(event, now());
      if (event.type === "reply") breaker.noteReply();
      if (event.type === "retry") runtime.emit(event);
      if (event.type === "notice") runtime.emit({ ...event, text: `Row ${number}: ${event.text}` });
    };
  };

  try {
    const context: RowContext = {
      ...{ runtime, dispatcher, ledger, mapJournal, rounds, budget, shape, hasTools, listenerFor },
      prefix: await prefixOf(runtime, dispatcher, { shape, hasTools, signal }),
      model: streamingModel(runtime.client, runtime.settings.config.prices, new Pace()),
      signals: { interrupted: signal, interruptedTwice: second.signal },
      viaBatches: flags.batchApi === true,
      retryUncertain: flags.retryUncertain === true,
      opening: Buffer.byteLength(opening.trim()) >= SHORTEST_CACHED_BYTES ? opening : undefined,
      promptOf: ({ record }) => promptOf(table, template, record),
      stopsJob(error, { key }) {
        // A batch's failures are all known at once, and stopping would only keep them from the output.
        const isSuspect = flags.batchApi === true || ledger.rows.get(key)?.status === "failed";
        const reason = ledger.log.failure ?? breaker.judge(error, isSuspect);
        if (reason) stop.abort(reason);
        return reason !== undefined;
      },
    };
    const jobs = flags.jobs ?? (flags.batchApi ? BATCH_JOBS : JOBS);
    await runJob(
      { ledger, output, rounds, budget, jobs, stop, onEnd, advance: (row) => advanceRow(context, row) },
      todo,
    );
  } catch (error) {
    stop.abort(error);
  } finally {
    mapJournal.close();
    await tracer?.close();
  }
  return signal.aborted ? signal.reason : budget?.isShort ? "budget" : undefined;
}

function budgetFor({ flags, runtime, ledger }: Work): Budget | undefined {
  if (flags.maxCost === undefined) return undefined;
  const { choices, config } = runtime.settings;
  const facts = factsOf(choices.model, config.prices);
  const costOf = (usage: Usage): number => {
    const server_tool_use = { web_search_requests: usage.web_search_requests, web_fetch_requests: 0 };
    return usageOf({ ...usage, server_tool_use }, facts, flags.batchApi ? BATCH_DISCOUNT : 1).cost_usd ?? Infinity;
  };
  return new Budget({ usd: flags.maxCost, maxTokens: choices.maxTokens, costOf }, ledger);
}
