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
const START_TIMEOUT_MS = 300_000;
const MAX_PAGES = 1000;
const CLOSE_TIMEOUT_MS = 500;

export type Endpoint = ServerProcess | { readonly url: string; readonly headers: Record<string, string> };

// Each tool is validated later. The client's own schema would refuse the whole list because of one bad tool.
const toolsPage = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

// Results go to a model, which needs no guarantee of their shape.
const NO_VALIDATION: jsonSchemaValidator = {
  getValidator: () => () => ({ valid: false, data: undefined, errorMessage: "not checked" }),
};

/** One session with a server. A closed connection is never reopened. */
export class Connection {
  readonly #client: Client;
  readonly #transport: ResidentTransport | StreamableHTTPClientTransport;
  #closeReason: string | undefined;
  #isProbing = false;
  /** Whether the server was reached but rejected the `initialize` request. */
  wasRejected = false;

  /** `modern` asks for the protocol without a handshake, whose first message would end some older servers. */
  constructor(endpoint: Endpoint, { modern, onListChanged }: { modern: boolean; onListChanged: () => void }) {
    this.#transport =
      "url" in endpoint
        ? new StreamableHTTPClientTransport(new URL(endpoint.url), { requestInit: { headers: endpoint.headers } })
        : new ResidentTransport(endpoint);
    this.#client = new Client(
      { name: manifest.name, version: manifest.version },
      {
        jsonSchemaValidator: NO_VALIDATION,
        logger: { debug() {}, warn() {} },
        versionNegotiation: { mode: modern ? "auto" : "legacy" },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onListChanged } },
      },
    );
    this.#client.onclose = () => {
      this.#closeReason ??= "the connection closed";
    };
  }

  get isClosed(): boolean {
    return this.#closeReason !== undefined;
  }

  async open(): Promise<void> {
    await this.#client.connect(this.#transport, { timeout: START_TIMEOUT_MS }).catch((error) => {
      this.wasRejected = error instanceof ProtocolError || statusOf(error) === 400;
      throw error;
    });
    if (this.#transport instanceof ResidentTransport) return;
    this.#client.onerror = () => void this.#probe();
  }

  async listTools(): Promise<unknown[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools: unknown[][] = [];
    const cursors = new Set<string | undefined>([undefined]);
    // The set ignores a repeated cursor, so a server that repeats one cannot keep this loop going.
    for (const cursor of cursors) {
      const found = await this.#client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, toolsPage);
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

  isTimeout(error: unknown): boolean {
    return error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;
  }

  /** Describes an error as a clause that the caller puts after a colon. */
  explain(error: unknown): string {
    if (error instanceof ProtocolError) return error.message;
    if (this.#transport instanceof ResidentTransport && this.#transport.closeReason) return this.#transport.closeReason;
    if (error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed && this.#closeReason)
      return this.#closeReason;
    const status = statusOf(error) ? `HTTP ${statusOf(error)}: ` : "";
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
    return `${status}${messageOf(error)}${cause}`.replace(/\s+/g, " ").slice(0, 400).toWellFormed();
  }

  async close(): Promise<void> {
    const transport = this.#transport;
    this.#client.onerror = undefined;
    const hasSession = transport instanceof StreamableHTTPClientTransport && !this.isClosed;
    if (hasSession) await within(CLOSE_TIMEOUT_MS, transport.terminateSession()).catch(() => {});
    await transport.close();
  }

  /** Checks after a broken stream whether the server is gone. Otherwise its calls would wait for their time-outs. */
  async #probe(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    try {
      await this.#client.request({ method: "tools/list" }, toolsPage);
    } catch (error) {
      // A TypeError means that the network failed. A 400 or 404 means that the server has forgotten the session.
      if (error instanceof TypeError || [400, 404].includes(statusOf(error))) {
        this.#closeReason ??= this.explain(error);
        await this.#client.close();
      }
    }
    this.#isProbing = false;
  }
}

const statusOf = (error: unknown): number => (error instanceof SdkHttpError ? error.status : 0);
