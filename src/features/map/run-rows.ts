import type { AgentCore } from "../../agent/agent.ts";
import type { BatchService } from "../../contract/batches.ts";
import { type Emit, now, type Warn } from "../../contract/event.ts";
import { createInterrupts } from "../../contract/interrupts.ts";
import type { Usage } from "../../contract/usage.ts";
import { BATCH_DISCOUNT } from "../../model/batch-result.ts";
import { usageOf } from "../../model/cost.ts";
import { factsOf } from "../../model/models.ts";
import { Pace } from "../../model/pace.ts";
import { MapJournal } from "../../session/map-journal.ts";
import { BatchQueue } from "./batch-queue.ts";
import { Budget } from "./budget.ts";
import { CircuitBreaker } from "./circuit-breaker.ts";
import type { MapOptions } from "./options.ts";
import type { MapPlan } from "./plan.ts";
import { prefixOf } from "./prefix.ts";
import { advanceRow } from "./row.ts";
import type { RowContext } from "./row-context.ts";
import { type RowPool, runPool } from "./row-pool.ts";
import { promptOf, type Row } from "./rows.ts";
import type { RowResult } from "./state-records.ts";

/** No model caches fewer than 512 tokens. */
const MIN_CACHED_BYTES = 1500;
/** With Message Batches a row waits only for the disk, and many rows can share one sync. */
const BATCH_JOBS = 128;
const JOBS = 8;

export interface RowsSetup extends Pick<RowPool, "state" | "output" | "onEnd"> {
  readonly options: MapOptions;
  readonly plan: MapPlan;
  readonly agent: AgentCore;
  readonly service: BatchService;
  readonly notify: Warn;
  /** Receives the function that interrupts the job. Its second call also stops the actions that are running. */
  readonly onInterrupt: (interrupt: (() => void) | undefined) => void;
}

/** Runs the rows. It returns what stopped it early, if anything did. */
export async function runRows(
  parts: RowsSetup,
  todo: readonly Row[],
): Promise<Error | "interrupt" | "budget" | undefined> {
  const { options, plan, agent, service, state, output, onEnd, notify } = parts;
  const { runtime } = agent;
  const { tracer } = runtime.settings.options;
  const stop = new AbortController();
  const { signal } = stop;
  const { signals: interrupts, interrupt } = createInterrupts(stop);
  parts.onInterrupt(() => interrupt("interrupt"));

  const hasTools = plan.fingerprint.tools !== "";
  const mapJournal = new MapJournal(runtime.settings.root, options.out, runtime.emit);
  const budget = budgetFor(parts);
  const batchQueue = new BatchQueue({ service, state, budget, notify });
  const breaker = new CircuitBreaker();
  const { table, template } = plan;
  const { opening } = template;
  const listenerFor = ({ number }: Row): Emit => {
    const trace = tracer?.listener(() => `${options.out}#${number}`);
    return (event) => {
      trace?.(event, now());
      if (event.type === "reply") breaker.noteReply();
      if (event.type === "retry") runtime.emit(event);
      if (event.type === "notice") runtime.emit({ ...event, text: `Row ${number}: ${event.text}` });
    };
  };

  try {
    const context: RowContext = {
      ...{ agent, state, mapJournal, batchQueue, budget, hasTools, listenerFor, interrupts },
      prefix: await prefixOf(agent, hasTools, signal),
      model: runtime.pacedModel(new Pace()),
      viaBatches: options.batchApi === true,
      retryUncertain: options.retryUncertain === true,
      opening: Buffer.byteLength(opening.trim()) >= MIN_CACHED_BYTES ? opening : undefined,
      promptOf: ({ record }) => promptOf(table, template, record),
      noteFailure(error, { key }) {
        // A batch's failures do not trip the breaker. They are all known already, and stopping would only hide them.
        const isExempt = options.batchApi === true || state.rows.get(key)?.status === "failed";
        const reason = state.log.failure ?? breaker.reasonToStop(error, isExempt);
        if (reason) stop.abort(reason);
      },
    };
    const jobs = options.jobs ?? (options.batchApi ? BATCH_JOBS : JOBS);
    const advance = (row: Row): Promise<RowResult | undefined> => advanceRow(context, row);
    await runPool({ state, output, batchQueue, budget, jobs, stop, onEnd, advance }, todo);
  } catch (error) {
    stop.abort(error);
  } finally {
    mapJournal.close();
  }
  if (signal.aborted) return signal.reason;
  return budget?.isExhausted ? "budget" : undefined;
}

function budgetFor({ options, agent, state }: RowsSetup): Budget | undefined {
  const { choices, config } = agent.runtime.settings;
  const { maxCost } = agent.runtime.settings.options;
  if (maxCost === undefined) return undefined;
  const facts = factsOf(choices.model, config.prices);
  const costOf = (usage: Usage): number => {
    const server_tool_use = { web_search_requests: usage.web_search_requests, web_fetch_requests: 0 };
    return usageOf({ ...usage, server_tool_use }, facts, options.batchApi ? BATCH_DISCOUNT : 1).cost_usd ?? Infinity;
  };
  return new Budget({ usd: maxCost, maxTokens: choices.maxTokens ?? facts.maxTokens, costOf }, state);
}
