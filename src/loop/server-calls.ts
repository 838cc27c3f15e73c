import { type CallId, failure, type Result, success } from "../contract/call.ts";
import { type Citation, type Emit, now } from "../contract/event.ts";
import type { Journal } from "../contract/journal.ts";
import type { Block } from "../contract/model.ts";

/** Reports the calls that the server runs, such as web searches, like any other. A result may come a reply later. */
export class ServerCalls {
  readonly #since = new Map<CallId, number>();
  readonly #journal: Journal;
  readonly #emit: Emit;

  constructor(journal: Journal, emit: Emit) {
    this.#journal = journal;
    this.#emit = emit;
  }

  see(block: Block): void {
    if (block.type === "server_tool_use") {
      const { id, name, input } = block;
      const call = { id, name, input, summary: Object.values(input ?? {}).join(" ") };
      this.#since.set(id, now());
      this.#journal.append({ type: "call", call });
      this.#journal.append({ type: "intent", id });
      this.#emit({ type: "call", call });
      this.#emit({ type: "call_state", id, state: { status: "running", since: now() } });
    } else if ("tool_use_id" in block) {
      this.#end(block.tool_use_id, resultOf(block));
    }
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
    this.#journal.append({ type: "result", id, status, result });
    this.#emit({ type: "call_state", id, state: { status, result, ms: now() - since } });
  }
}

/** The pages that a reply cites or fetched. */
export function sourcesIn(content: readonly Block[]): Citation[] {
  const sources = content.flatMap((block): Citation[] => {
    if (block.type === "web_fetch_tool_result" && block.content.type === "web_fetch_result") {
      return [{ url: block.content.url, title: block.content.content.title ?? block.content.url }];
    }
    const citations = block.type === "text" ? (block.citations ?? []) : [];
    return citations.flatMap((it) =>
      it.type === "web_search_result_location" ? { url: it.url, title: it.title ?? it.url } : [],
    );
  });
  return [...new Map(sources.map((source) => [source.url, source])).values()];
}

// A failed server call still comes with status 200, as a result that has an error code.
function resultOf(block: Extract<Block, { tool_use_id: string }>): Result {
  const { content } = block;
  if (typeof content === "object" && "error_code" in content) return failure(content.error_code);
  const found =
    block.type === "web_search_tool_result" && Array.isArray(block.content) ? block.content : sourcesIn([block]);
  return success(found.map(({ title, url }) => `${title} ${url}`).join("\n") || "No results.");
}
