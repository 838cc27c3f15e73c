import {
  type CallToolResult,
  Client,
  type jsonSchemaValidator,
  ProtocolError,
  type RequestOptions,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { messageOf } from "../../../src/contract/errors.ts";
import { within } from "../../common/within.ts";
import type { ServerProcess } from "../../process/server-process.ts";
import { ResidentTransport } from "./stdio.ts";

/** A first `npx` may have to download the server. */
const STARTING_MS = 300_000;
const MAX_PAGES = 1000;
const GOODBYE_MS = 500;

export type Endpoint = ServerProcess | { readonly url: string; readonly headers: Record<string, string> };

// Each tool is judged later, on its own: the client's schema would refuse the whole list for one of them.
const page = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

// Results go to a model, which needs no guarantee of their shape.
const UNCHECKED: jsonSchemaValidator = {
  getValidator: () => () => ({ valid: false, data: undefined, errorMessage: "not checked" }),
};

/** One session with a server. Once it is over, it stays over. */
export class Connection {
  readonly #client: Client;
  readonly #transport: ResidentTransport | StreamableHTTPClientTransport;
  #ending: string | undefined;
  #isProbing = false;

  /** `modern` asks for the protocol without a handshake, whose first message would end some older servers. */
  constructor(endpoint: Endpoint, { modern, onListChanged }: { modern: boolean; onListChanged: () => void }) {
    this.#transport =
      "url" in endpoint
        ? new StreamableHTTPClientTransport(new URL(endpoint.url), { requestInit: { headers: endpoint.headers } })
        : new ResidentTransport(endpoint);
    this.#client = new Client(
      { name: manifest.name, version: manifest.version },
      {
        jsonSchemaValidator: UNCHECKED,
        logger: { debug() {}, warn() {} },
        versionNegotiation: { mode: modern ? "auto" : "legacy" },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onListChanged } },
      },
    );
    this.#client.onclose = () => {
      this.#ending ??= "the connection closed";
    };
  }

  get isOver(): boolean {
    return this.#ending !== undefined;
  }

  async open(): Promise<void> {
    await this.#client.connect(this.#transport, { timeout: STARTING_MS });
    if (this.#transport instanceof ResidentTransport) return;
    this.#client.onerror = () => void this.#probe();
  }

  async listTools(): Promise<unknown[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools: unknown[][] = [];
    const cursors = new Set<string | undefined>([undefined]);
    // A cursor that comes round again ends the loop.
    for (const cursor of cursors) {
      const found = await this.#client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, page);
      tools.push(found.tools);
      if (found.nextCursor && cursors.size < MAX_PAGES) cursors.add(found.nextCursor);
    }
    return tools.flat();
  }

  call(name: string, input: Record<string, unknown>, schema: object, options: RequestOptions): Promise<CallToolResult> {
    // From the schema, the client knows which inputs the server wants repeated in headers.
    const toolDefinition = { name, inputSchema: { ...schema, type: "object" as const } };
    return this.#client.callTool({ name, arguments: input }, { ...options, toolDefinition });
  }

  /** What went wrong, to follow a colon. */
  explain(error: unknown): string {
    if (error instanceof ProtocolError) return error.message;
    if (this.#transport instanceof ResidentTransport && this.#transport.ending) return this.#transport.ending;
    if (error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed && this.#ending) return this.#ending;
    const status = statusOf(error) ? `HTTP ${statusOf(error)}: ` : "";
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
    return `${status}${messageOf(error)}${cause}`.replace(/\s+/g, " ").slice(0, 400).toWellFormed();
  }

  async close(): Promise<void> {
    const transport = this.#transport;
    this.#client.onerror = undefined;
    if (transport instanceof StreamableHTTPClientTransport && !this.isOver) {
      await within(
        GOODBYE_MS,
        transport.terminateSession().catch(() => {}),
      );
    }
    await transport.close();
  }

  /** A broken stream fails no call by itself, so calls to a server that has gone would wait for their time-outs. */
  async #probe(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    try {
      await this.#client.request({ method: "tools/list" }, page);
    } catch (error) {
      // A TypeError is the network's. With these two statuses, a server says that it has forgotten the session.
      if (error instanceof TypeError || [400, 404].includes(statusOf(error))) {
        this.#ending ??= this.explain(error);
        await this.#client.close();
      }
    }
    this.#isProbing = false;
  }
}

export const isTimeout = (error: unknown): boolean =>
  error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

/** Whether the server answered, and would not have the handshake. */
export function refusesHandshake(error: unknown): boolean {
  return error instanceof ProtocolError || statusOf(error) === 400;
}

const statusOf = (error: unknown): number => (error instanceof SdkHttpError ? error.status : 0);
