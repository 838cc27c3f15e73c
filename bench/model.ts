// The scripted model. Each conversation is a generator, so that it can choose its next calls by the results so far.
import { setTimeout as sleep } from "node:timers/promises";
import type { ReceivedRequest, ReceivedResult, Reply, ScriptedCall } from "../fixtures/server/index.ts";

/** Yields the calls of each reply, gets their results in the same order, and returns its final answer. */
export type Conversation = Generator<readonly ScriptedCall[], string, readonly ReceivedResult[]>;

/** `main` is the conversation that the user starts. The others are started with `promptFor(name)`. */
export type Conversations = Record<string, Conversation>;

export const promptFor = (name: string): string => `Do your part of the task. [part:${name}]`;

/** How long a reply takes: first the wait for its first event, and then the streaming of its blocks. */
export interface Pace {
  readonly waitMs: number;
  readonly streamMs: number;
}

/** What the model saw of one conversation. The answer is absent if the agent never asked for it. */
export interface Transcript {
  readonly requests: ReceivedRequest[];
  /** How many characters the model wrote: its calls as JSON, and its answer. */
  written: number;
  answer?: string;
}

export class Model {
  readonly transcripts = new Map<string, Transcript>();
  readonly #conversations: Conversations;
  readonly #shellTool: string;
  readonly #pace: Pace | undefined;

  constructor(conversations: Conversations, shellTool: string, pace?: Pace) {
    this.#conversations = conversations;
    this.#shellTool = shellTool;
    this.#pace = pace;
  }

  async reply(request: ReceivedRequest): Promise<Reply> {
    const { body } = request;
    // Some agents send side requests, for a title for instance. Those offer no shell, and are not counted.
    const offersShell = Array.isArray(body.tools) && body.tools.some(({ name }) => name === this.#shellTool);
    if (!offersShell && !("thread" in body)) return { text: "done" };

    const name = /\[part:([\w-]+)]/.exec(JSON.stringify(body.messages[0]))?.[1] ?? "main";
    const transcript = this.transcripts.get(name) ?? { requests: [], written: 0 };
    this.transcripts.set(name, transcript);
    const number = transcript.requests.push(request);
    const step = this.#conversations[name]?.next(resultsOf(request)) ?? { done: true, value: "done" };
    const parts = step.done ? [step.value] : step.value.map(({ name, input }) => JSON.stringify({ name, input }));
    transcript.written += parts.join("").length;
    if (step.done) {
      transcript.answer ??= step.value;
      return this.#paced({ text: transcript.answer });
    }
    const idOf = (index: number): string => `toolu_${name}_${number}_${String(index).padStart(6, "0")}`;
    return this.#paced({ calls: step.value.map((call, index) => ({ ...call, id: idOf(index) })) });
  }

  async #paced(reply: Reply): Promise<Reply> {
    if (!this.#pace) return reply;
    const { waitMs, streamMs } = this.#pace;
    await sleep(waitMs);
    return { ...reply, beforeBlock: () => sleep(streamMs / (reply.calls?.length ?? 1)) };
  }
}

/** The API takes results in any order, so they are put in the calls' order by their ids. */
export const resultsOf = ({ results }: ReceivedRequest): ReceivedResult[] =>
  results.toSorted((a, b) => (a.id < b.id ? -1 : 1));

export const textOf = (results: readonly ReceivedResult[]): string => results.map(({ text }) => text).join("\n");

export const anyFailed = (results: readonly ReceivedResult[]): boolean => results.some(({ isError }) => isError);

/** A conversation that makes these batches of calls whatever their results are. */
export function* inTurn(batches: readonly (readonly ScriptedCall[])[]): Conversation {
  for (const calls of batches) yield calls;
  return "done";
}

export const times = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));
