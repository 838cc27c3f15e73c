import type { RawContentBlockDelta, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import { inputTextExcess, MAX_INPUT_LENGTH, refusedInput } from "../contract/json-limits.ts";
import { type Block, isComplete, type Reply, type ReplyWatcher } from "../contract/model.ts";
import { promptTokens, type Usage } from "../contract/usage.ts";
import { withBoundedInput } from "./bounded-input.ts";
import { type ReportedUsage, usageOf } from "./cost.ts";
import type { ModelFacts } from "./models.ts";
import { BrokenStreamError } from "./sdk-errors.ts";

/**
 * Builds a reply from stream events. The SDK's own accumulator is not used because it repairs cut JSON, so that
 * half a command looks whole, and because it parses an input again at every fragment.
 */
export class Assembler {
  readonly #watcher: ReplyWatcher;
  readonly #facts: ModelFacts;
  readonly #content: Block[] = [];
  /** For each call whose input may still be incomplete, the JSON that has arrived, by block index. */
  readonly #open = new Map<number, string>();
  readonly #callIds = new Set<string>();
  /** How many blocks the watcher has been given, and how many the stream has closed. */
  #announced = 0;
  #closed = 0;
  #usage: ReportedUsage = {};
  #promptTokens = 0;
  #stop: Pick<Reply, "stopReason" | "explanation"> | undefined;
  #begun = false;
  #ended = false;

  constructor(watcher: ReplyWatcher, facts: ModelFacts) {
    this.#watcher = watcher;
    this.#facts = facts;
  }

  get usage(): Usage {
    return usageOf(this.#usage, this.#facts);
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
      this.#acceptEmptyInputs();
      if (this.#open.size > 0) throw new BrokenStreamError("A call's input was not valid JSON");
    }
    const { usage } = this;
    // With server tools the final usage adds up several rounds, so only the first count measures the prompt.
    const summed = this.#content.some(({ type }) => type === "server_tool_use") || usage.web_search_requests > 0;
    const contextTokens = (summed ? this.#promptTokens : promptTokens(usage)) + usage.output_tokens;
    const content = this.#content.flatMap((block) =>
      block.type === "text" ? { ...block, text: block.text.toWellFormed() } : block,
    );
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
    const input = json ? parseInput(json) : undefined;
    if (block && "input" in block && input) {
      block.input = input;
      this.#open.delete(index);
    }
    this.#closed = index + 1;
    this.#announce();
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

function parseInput(json: string): object | undefined {
  const excess = inputTextExcess(json);
  if (excess) return refusedInput(excess);
  // An escaped half of a surrogate pair would make every later request invalid.
  const mend = (_: string, value: unknown): unknown => (typeof value === "string" ? value.toWellFormed() : value);
  try {
    const input: unknown = JSON.parse(json, /\\ud/i.test(json) ? mend : undefined);
    return typeof input === "object" && input !== null && !Array.isArray(input) ? input : undefined;
  } catch {
    return undefined;
  }
}
