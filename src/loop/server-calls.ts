import { type CallId, failure, type Result, success } from "../contract/call.ts";
import { type Citation, now } from "../contract/event.ts";
import type { Block } from "../contract/model.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";

/** Reports the calls that the server runs, such as web searches, like any other. A result may come a reply later. */
export class ServerCalls {
  readonly #since = new Map<CallId, number>();
  readonly #dispatcher: Dispatcher;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  see(block: Block): void {
    if ("tool_use_id" in block) this.#end(block.tool_use_id, resultOf(block));
    if (block.type !== "server_tool_use") return;
    const { journal, emit } = this.#dispatcher;
    const { id, name, input } = block;
    const call = { id, name, input, summary: Object.values(input ?? {}).join(" ") };
    this.#since.set(id, now());
    journal.append({ type: "call", call });
    journal.append({ type: "intent", id });
    emit({ type: "call", call });
    emit({ type: "call_state", id, state: { status: "running", since: now() } });
  }

  /** Ends the calls whose reply was cut or given up, since no result will come for them. */
  abandon(): void {
    for (const id of this.#since.keys()) this.#end(id, failure("Its reply ended before its result came."));
  }

  #end(id: CallId, result: Result): void {
    const since = this.#since.get(id);
    if (since === undefined) return;
    this.#since.delete(id);
    const status = result.isError ? "failed" : "done";
    this.#dispatcher.journal.append({ type: "result", id, status, result });
    this.#dispatcher.emit({ type: "call_state", id, state: { status, result, ms: now() - since } });
  }
}

/** The pages that a reply cites or fetched, after the `earlier` ones, and each once. */
export function sourcesIn(content: readonly Block[], earlier: readonly Citation[] = []): Citation[] {
  const sources = content.flatMap((block): Citation[] => {
    if (block.type === "web_fetch_tool_result" && block.content.type === "web_fetch_result") {
      return [{ url: block.content.url, title: block.content.content.title ?? block.content.url }];
    }
    const citations = block.type === "text" ? (block.citations ?? []) : [];
    return citations.flatMap((it) =>
      it.type === "web_search_result_location" ? { url: it.url, title: it.title ?? it.url } : [],
    );
  });
  return [...new Map([...earlier, ...sources].map((source) => [source.url, source])).values()];
}

// A failed server call still comes with status 200, as a result that has an error code.
function resultOf(block: Extract<Block, { tool_use_id: string }>): Result {
  const { content } = block;
  if (typeof content === "object" && "error_code" in content) return failure(content.error_code);
  const found =
    block.type === "web_search_tool_result" && Array.isArray(block.content) ? block.content : sourcesIn([block]);
  return success(found.map(({ title, url }) => `${title} ${url}`).join("\n") || "No results.");
}
