import type { RawContentBlockDelta, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import { messageOf } from "../contract/errors.ts";
import {
  inputExcess,
  inputTextExcess,
  isRecord,
  MAX_INPUT_LENGTH,
  malformedInput,
  refusedInput,
} from "../contract/json.ts";
import { type Block, isComplete, type Reply, type ReplyWatcher } from "../contract/model.ts";
import { promptTokens, type Usage } from "../contract/usage.ts";
import { BrokenStreamError } from "./failures.ts";
import { type ModelFacts, type ReportedUsage, usageOf } from "./models.ts";

interface Attempt {
  /** The speed that was asked for. It sets the price if a gateway does not report the one that was used. */
  readonly speed?: ReportedUsage["speed"];
  readonly isRetry?: boolean;
}

/**
 * Builds a reply from stream events. The SDK's own accumulator is not used because it repairs cut JSON, so that
 * half a command looks whole, and because it parses an input again at every fragment.
 */
export class Assembler {
  readonly #watcher: ReplyWatcher;
  readonly #facts: ModelFacts;
  readonly #attempt: Attempt;
  readonly #content: Block[] = [];
  /** For each call whose input may still be incomplete, the JSON that has arrived, by block index. */
  readonly #open = new Map<number, string>();
  /** What is wrong with the inputs that were closed and are not JSON. They may yet turn out to have been cut. */
  readonly #faults = new Map<number, string>();
  readonly #callIds = new Set<string>();
  /** How many blocks the watcher has been given, and how many the stream has closed. */
  #announced = 0;
  #closed = 0;
  #usage: ReportedUsage = {};
  #promptTokens = 0;
  #stop: Pick<Reply, "stopReason" | "explanation"> | undefined;
  #begun = false;
  #ended = false;

  constructor(watcher: ReplyWatcher, facts: ModelFacts, attempt: Attempt = {}) {
    this.#watcher = watcher;
    this.#facts = facts;
    this.#attempt = attempt;
  }

  get usage(): Usage {
    return usageOf({ ...this.#usage, speed: this.#usage.speed ?? this.#attempt.speed }, this.#facts);
  }

  take(event: RawMessageStreamEvent): void {
    switch (event.type) {
      case "message_start":
        this.#begun = true;
        this.#usage = event.message.usage ?? {};
        this.#promptTokens = promptTokens(this.usage);
        break;
      case "content_block_start": {
        // A call with no input looks like one that was cut before its input, until something follows it.
        this.#acceptEmptyInputs();
        const block = this.#withUniqueId(withBoundedInput(event.content_block));
        this.#content[event.index] = block;
        if (block.type === "tool_use" || block.type === "server_tool_use") {
          // llama.cpp starts a call without the empty `input` that the API sends.
          block.input ??= {};
          this.#open.set(event.index, "");
          this.#watcher.emit({ type: "composing", name: block.name });
        }
        break;
      }
      case "content_block_delta":
        this.#extend(event.index, event.delta);
        break;
      case "content_block_stop":
        this.#close(event.index);
        break;
      case "message_delta": {
        const counted = Object.entries(event.usage ?? {}).filter(([, count]) => count !== null);
        this.#usage = { ...this.#usage, ...Object.fromEntries(counted) };
        const { stop_reason, stop_details } = event.delta;
        if (stop_reason) this.#stop = { stopReason: stop_reason, explanation: stop_details?.explanation ?? undefined };
        break;
      }
      case "message_stop":
        this.#ended = true;
        break;
    }
  }

  finish(): Reply {
    if (!this.#begun)
      throw new BrokenStreamError("The server sent no reply stream; check that the base URL is that of a Messages API");
    if (!this.#ended || !this.#stop) throw new BrokenStreamError("The reply's stream ended early");
    if (isComplete(this.#stop.stopReason) || this.#stop.stopReason === "pause_turn") {
      this.#refuseMalformedInputs();
      this.#acceptEmptyInputs();
      if (this.#open.size > 0) throw new BrokenStreamError("A call's input was left incomplete");
    }
    const { usage } = this;
    // With server tools the final usage adds up several rounds, so only the first count measures the prompt.
    const summed = this.#content.some(({ type }) => type === "server_tool_use") || usage.web_search_requests > 0;
    const contextTokens = (summed ? this.#promptTokens : promptTokens(usage)) + usage.output_tokens;
    const content = this.#content.flatMap((block): Block => {
      if (block.type === "thinking") return { ...block, thinking: (block.thinking ?? "").toWellFormed() };
      return block.type === "text" ? { ...block, text: block.text.toWellFormed() } : block;
    });
    return { ...this.#stop, content, usage, contextTokens };
  }

  /** Some gateways repeat call ids. Approvals, results and undo all find a call by its id, so a repeat gets a suffix. */
  #withUniqueId(block: Block): Block {
    if (block.type !== "tool_use") return block;
    let { id } = block;
    for (let count = 2; this.#callIds.has(id) || this.#watcher.usedCallIds?.has(id); count++)
      id = `${block.id}_${count}`;
    this.#callIds.add(id);
    return { ...block, id };
  }

  #extend(index: number, delta: RawContentBlockDelta): void {
    const block = this.#content[index];
    if (!block) throw new BrokenStreamError("The reply's stream skipped a block");
    if (delta.type === "input_json_delta") {
      // An input that has passed the limit will be refused, so the rest of it is not kept.
      const json = this.#open.get(index) ?? "";
      if (json.length <= MAX_INPUT_LENGTH) this.#open.set(index, json + delta.partial_json);
    } else if (delta.type === "citations_delta") {
      if (block.type === "text") block.citations = [...(block.citations ?? []), delta.citation];
    } else {
      // Text, thinking, signatures and kinds that we do not know all add to the field of the same name.
      for (const [field, piece] of Object.entries(delta)) {
        if (field !== "type" && typeof piece === "string")
          Reflect.set(block, field, (Reflect.get(block, field) ?? "") + piece);
      }
      if (delta.type === "text_delta") this.#watcher.emit({ type: "text", text: delta.text });
      if (delta.type === "thinking_delta" && delta.thinking)
        this.#watcher.emit({ type: "thinking", text: delta.thinking });
    }
  }

  #close(index: number): void {
    const block = this.#content[index];
    const json = this.#open.get(index);
    const parsed = json ? parseInput(json) : undefined;
    if (parsed && "fault" in parsed) this.#faults.set(index, parsed.fault);
    else if (parsed && block && "input" in block) {
      block.input = parsed.input;
      this.#open.delete(index);
    }
    this.#closed = index + 1;
    this.#announce();
  }

  /** The same request may get the same reply, so such a call is not asked for again. It fails, and the model learns why. */
  #refuseMalformedInputs(): void {
    for (const [index, fault] of this.#faults) {
      const [block, json = ""] = [this.#content[index], this.#open.get(index)];
      // An input that breaks off is more often a gateway's fault than the model's, so it gets one more attempt.
      const breaksOff = /^\s*\{/.test(json) && !json.trimEnd().endsWith("}");
      if (block?.type !== "tool_use" || (breaksOff && !this.#attempt.isRetry)) continue;
      block.input = malformedInput(fault);
      this.#open.delete(index);
    }
  }

  #acceptEmptyInputs(): void {
    for (const [index, json] of this.#open) if (json === "" && index < this.#closed) this.#open.delete(index);
    this.#announce();
  }

  #announce(): void {
    for (; this.#announced < this.#closed && !this.#open.has(this.#announced); this.#announced++) {
      const block = this.#content[this.#announced];
      if (block) this.#watcher.onBlock?.(block);
    }
  }
}

function parseInput(json: string): { input: object } | { fault: string } {
  const excess = inputTextExcess(json);
  if (excess) return { input: refusedInput(excess) };
  try {
    const input = parseWellFormed(json);
    return isRecord(input) ? { input } : { fault: "it is a list or a single value" };
  } catch (error) {
    return { fault: messageOf(error) };
  }
}

/** Parses JSON, and mends each half of a surrogate pair, which would make every later request invalid. */
export function parseWellFormed(json: string): ReturnType<typeof JSON.parse> {
  const mend = (_: string, value: unknown): unknown => {
    if (typeof value === "string") return value.toWellFormed();
    if (!isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key.toWellFormed(), inner]));
  };
  return JSON.parse(json.toWellFormed(), /\\ud/i.test(json) ? mend : undefined);
}

/** Replaces a call's input if it passes a limit, so that the block can be saved and sent back to the API. */
export function withBoundedInput<Kind extends Block>(block: Kind): Kind {
  if (!("input" in block)) return block;
  const excess = inputExcess(block.input);
  return excess ? { ...block, input: refusedInput(excess) } : block;
}
