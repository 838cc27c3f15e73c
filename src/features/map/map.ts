import { createAgent } from "../../agent/agent.ts";
import type { AgentOptions } from "../../agent/options.ts";
import type { Settings } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Emit, Warn } from "../../contract/event.ts";
import type { Approver } from "../../contract/gate.ts";
import { MessageBatches } from "../../model/batches.ts";
import { closeOutputFolder, openOutputFolder, openState, outputFolderOf } from "./open-state.ts";
import { OutputFile } from "./output.ts";
import { type MapOptions, planMap } from "./plan.ts";
import { type MapSummary, ProgressBar, summaryOf } from "./progress.ts";
import { pendingOf } from "./row-pool.ts";
import type { Row } from "./rows.ts";
import { type RowsSetup, runRows } from "./run-rows.ts";
import type { RowResult } from "./state-log.ts";

/** The output file has every failure, so stderr shows only enough of them to tell what is wrong. */
const FAILURES_SHOWN = 10;

/** What a job needs from the program that runs it. */
export interface MapHost extends Pick<RowsSetup, "onInterrupt"> {
  readonly warn: Warn;
  readonly progressStream: NodeJS.WriteStream;
  /** Without it, calls that need consent are denied. */
  readonly approverFor?: (bar: ProgressBar, settings: Settings) => Approver;
}

export interface MapOutcome {
  readonly summary: MapSummary;
  readonly stopped: Awaited<ReturnType<typeof runRows>>;
  readonly failures: { readonly all: number; readonly uncertain: number };
  /** How many requests were interrupted in earlier runs, and may have been billed. */
  readonly lost: number;
}

/** Runs a template over every row of the input that an earlier run has not finished. */
export async function runMap(
  template: string,
  options: MapOptions,
  given: AgentOptions,
  host: MapHost,
): Promise<MapOutcome> {
  let bar: ProgressBar | undefined;
  const warn = (text: string): void => (bar ? bar.say(text) : host.warn(text));
  const notify = options.quiet ? () => {} : warn;
  const emit: Emit = (event) => {
    if (event.type === "notice") (event.level === "warning" ? warn : notify)(event.text);
    if (event.type === "retry") bar?.noteRetry(event.waitMs);
  };

  if (given.fast && options.batchApi)
    throw new UsageError("Message Batches have no fast mode. Drop --fast or --batch-api.");
  const agentOptions = { ...given, only: given.only ?? [], delegate: false, overview: false };
  const plan = await planMap(template, options, agentOptions, warn);
  const hasTools = plan.fingerprint.tools !== "";
  if (!hasTools && (given.batchTool || given.toolChoice))
    throw new UsageError(
      "--batch-tool and --tool-choice need tools, and map offers no tools unless --tools names them.",
    );
  const outputFolder = hasTools ? outputFolderOf(options.out) : undefined;
  const exactTools = hasTools ? undefined : [];
  const agent = await createAgent({ ...agentOptions, exactTools, outputFolder, undoable: true, onEvent: emit });
  const { settings, endpoint } = agent.runtime;
  try {
    const service = new MessageBatches(endpoint, emit, options);
    const { state, target } = await openState({
      ...options,
      ...plan,
      fingerprint: { ...plan.fingerprint, model: settings.choices.model },
      notify: warn,
      cancelBatch: (id) => service.cancel(id),
    });
    if (given.maxCost !== undefined && state.usage.cost_usd === null)
      throw new UsageError(
        "--max-cost counts earlier runs too, and the price of their model was unknown. Run this again without --max-cost.",
      );
    if (outputFolder) openOutputFolder(outputFolder, state);
    const chosen = plan.rows.slice(0, options.limit);
    const todo = pendingOf(chosen, state);
    const doneEarlier = plan.rows.length - pendingOf(plan.rows, state).length;
    const output = new OutputFile(target, state, plan.rows);
    await output.open(todo);

    bar = new ProgressBar(host.progressStream, state, {
      ...options,
      total: chosen.length,
      ended: chosen.length - todo.length,
    });
    if (host.approverFor) agent.setApprover(host.approverFor(bar, settings));
    const failures = { all: 0, uncertain: 0 };
    const onEnd = ({ number }: Row, result: RowResult): void => {
      bar?.count("error" in result);
      if (!("error" in result)) return;
      if (result.uncertain) failures.uncertain++;
      if (++failures.all <= FAILURES_SHOWN) notify(`Row ${number} failed: ${result.error}`);
    };
    const stopped = await runRows(
      { options, plan, agent, service, state, output, onEnd, notify, onInterrupt: host.onInterrupt },
      todo,
    );
    bar.close();
    if (outputFolder) closeOutputFolder(outputFolder, state);
    await output.close();
    host.onInterrupt(undefined);
    return { summary: summaryOf(options.out, plan, state, doneEarlier), stopped, failures, lost: state.lost };
  } finally {
    await agent.close();
  }
}
