import * as z from "zod";
import { type AgentCore, createAgent } from "../agent/agent.ts";
import { type RunReport, runPrompt } from "../agent/run.ts";
import { toolLabel } from "../contract/call.ts";
import { UsageError } from "../contract/errors.ts";
import { quoteLongIntegers } from "../contract/long-integers.ts";
import { coreOptionsFrom } from "./agent-options.ts";
import { imageBlocksOf, images, withoutContext } from "./embedding.ts";
import { abortSignal, anySignal, parseOptions } from "./shared-options.ts";
import { checkStrictLimits } from "./tools.ts";
import type { Agent, AgentOptions, RunResult } from "./types.ts";

const promptField = z.object({ prompt: z.string().regex(/\S/, "must not be empty.") });
const runOptions = z.strictObject({ data: z.string(), images, signal: abortSignal }).partial();

const closedError = (): Error => new UsageError("This agent has been closed. Create a new one.");

/** Wraps the core agent in the small interface that the library publishes. */
export async function openAgent(given: AgentOptions): Promise<Agent<unknown>> {
  const options = await coreOptionsFrom(given);
  const core = await createAgent(options);
  try {
    // The built-in tools are strict as well, and count towards the same limits.
    checkStrictLimits(core.runtime.registry.tools());
  } catch (error) {
    await core.close();
    throw error;
  }

  for (const message of options.history ?? []) core.session.history.add(message);

  let [isRunning, isClosed] = [false, false];
  return {
    async run(prompt, more = {}) {
      parseOptions("run", promptField, { prompt });
      const { data, images = [], signal } = parseOptions("run", runOptions, more);
      if (isClosed) throw closedError();
      if (isRunning) {
        throw new UsageError(
          "This agent is already running. Await that run, or create an agent for each conversation.",
        );
      }
      isRunning = true;
      try {
        const blocks = images.length > 0 ? await imageBlocksOf(images) : [];
        if (isClosed) throw closedError();
        const report = await runUntilAborted(core, anySignal(options.signal, signal), () =>
          runPrompt(core, prompt, data?.trim() ? data : undefined, "program", blocks),
        );
        return resultOf(report, options.schema !== undefined);
      } finally {
        isRunning = false;
      }
    },
    history: () =>
      core.session.history.messages.map(({ role, content }) => ({ role, content: withoutContext(content) })),
    close() {
      isClosed = true;
      return core.close();
    },
  };
}

async function runUntilAborted(
  core: AgentCore,
  signal: AbortSignal,
  run: () => Promise<RunReport>,
): Promise<RunReport> {
  // The first interrupt would let the actions of scripts and modules finish. The second stops them.
  const stop = (): void => {
    core.interrupt();
    core.interrupt();
  };
  // A signal that has aborted already can take effect only once there is a turn to interrupt.
  const unwatch = core.events.watch(({ type }) => type === "turn_start" && signal.aborted && stop());
  signal.addEventListener("abort", stop);
  try {
    return await run();
  } finally {
    unwatch();
    signal.removeEventListener("abort", stop);
    // A prompt that was stopped before it was sent must not go out with the next one.
    core.unqueue();
  }
}

function resultOf(report: RunReport, hasSchema: boolean): RunResult<unknown> {
  const { outcome, fields } = report;
  const error = errorOf(report);
  // The inputs of the calls are copied, because the originals are part of the conversation's history.
  const rest = { ...structuredClone(fields), ...(error && { error }) };
  if (!hasSchema) return { result: "text" in outcome ? outcome.text : "", ...rest };
  if (outcome.status !== "finished") return { result: null, ...rest };
  return { result: JSON.parse(quoteLongIntegers(outcome.text)), json: outcome.text, ...rest };
}

function errorOf({ outcome, unapproved, journalFailure }: RunReport): string | undefined {
  if (outcome.status === "interrupted") return "Interrupted.";
  if (outcome.status !== "finished") return outcome.message;
  const names = [...new Set(unapproved.map(({ call }) => toolLabel(call)))].join(", ");
  if (names) return `${names} was denied because nobody could be asked. To allow it, pass approve, allow or yes.`;
  return journalFailure && `An action was held back: ${journalFailure}`;
}
