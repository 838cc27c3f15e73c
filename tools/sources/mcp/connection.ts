import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolRequestOptions,
  type CallToolResult,
  Client,
  type FetchLike,
  InsufficientScopeError,
  type jsonSchemaValidator,
  ProtocolError,
  ReadBuffer,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  serializeMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { attempt, messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { NetworkError, proxyFetch } from "../../../src/network/fetch.ts";
import { within } from "../../common/deadline.ts";
import type { ServerProcess } from "../../process/server-process.ts";
import { type Endpoint, type Protocol, SessionExpiredError } from "./endpoint.ts";
import { Authorizer, SILENT } from "./oauth/authorizer.ts";
import type { ServerCall } from "./tools.ts";

const CLIENT_INFO = { name: manifest.name, version: manifest.version };
/** A first `npx` may have to download the server. */
const START_TIMEOUT_MS = 300_000;
const MAX_PAGES = 1000;
const CLOSE_TIMEOUT_MS = 500;
/** A Streamable HTTP server may accept the GET of an SSE client, and then never say where to post. */
const SSE_START_TIMEOUT_MS = 30_000;
const REFRESH_WAIT_MS = 3000;
const LAST_ANSWER_MS = 100;

/** With these statuses, a server says that it does not speak the protocol that was tried. */
const WRONG_PROTOCOL = [400, 404, 405, 406, 415];

// Each tool is validated later. The client's own schema would refuse the whole list because of one bad tool.
const toolsPage = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

// Results go to a model, which needs no guarantee of their shape.
const NO_VALIDATION: jsonSchemaValidator = {
  getValidator: () => () => ({ valid: false, data: undefined, errorMessage: "not checked" }),
};

/** One session with a server. A closed connection is never reopened. */
export class Connection {
  readonly client: Client;
  /** It is set as soon as the connection is known to be lost. */
  closeReason: string | undefined;
  /** Whether the server was reached but does not speak this protocol. */
  wasRejected = false;
  readonly #transport: Transport;
  readonly #isLocal: boolean;
  readonly #isSse: boolean;
  readonly #authorizer: Authorizer | undefined;
  #isProbing = false;
  #isOpen = false;
  /** The messages that a remote server has yet to accept or refuse. */
  readonly #posts = new Set<Promise<unknown>>();
  /** The last HTTP status of a POST. The SSE transport has it only in the text of its error. */
  #postStatus = 0;

  constructor(endpoint: Endpoint, protocol: Protocol, onListChanged: () => void) {
    this.#isLocal = !("url" in endpoint);
    this.#isSse = protocol === "sse";
    if ("url" in endpoint) {
      const { name, url, headers, oauth } = endpoint;
      this.#authorizer = oauth && new Authorizer(name, url, oauth);
      const Transport = this.#isSse ? SSEClientTransport : StreamableHTTPClientTransport;
      this.#transport = new Transport(new URL(url), { requestInit: { headers }, fetch: this.#fetch });
    } else this.#transport = processTransport(endpoint, (reason) => (this.closeReason ??= reason));
    this.client = new Client(CLIENT_INFO, {
      jsonSchemaValidator: NO_VALIDATION,
      logger: SILENT,
      versionNegotiation: { mode: protocol === "discover" ? "auto" : "legacy" },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onListChanged } },
    });
    this.client.onclose = () => (this.closeReason ??= "the connection closed");
  }

  readonly #fetch: FetchLike = async (address, init) => {
    const sent = (this.#authorizer?.fetch ?? proxyFetch)(address, init);
    if (init?.method !== "POST") return sent;
    const hasSession = this.#isOpen && (this.#isSse || new Headers(init.headers).has("mcp-session-id"));
    const post = sent.then(async (response) => {
      this.#postStatus = response.status;
      if (!hasSession || !(await saysSessionExpired(response))) return response;
      void this.#lose("it has forgotten the session");
      throw new SessionExpiredError(`it has forgotten the session (HTTP ${response.status})`);
    });
    this.#posts.add(post);
    return post.finally(() => this.#posts.delete(post));
  };

  async open(): Promise<void> {
    const isSse = this.#isSse;
    const timeout = isSse ? SSE_START_TIMEOUT_MS : START_TIMEOUT_MS;
    const connected = this.client.connect(this.#transport, { timeout }).then(() => true);
    const isUp = await within(timeout, connected).catch((error) => {
      const status = this.#statusOf(error);
      // An SSE client gets an error with the status 200 if the answer is not an event stream.
      this.wasRejected = error instanceof ProtocolError || WRONG_PROTOCOL.includes(status) || (isSse && status === 200);
      throw error;
    });
    if (!isUp) {
      this.wasRejected = isSse;
      throw new Error(`it did not answer within ${timeout / 1000} s`);
    }
    this.#isOpen = true;
    if (this.#isLocal) return;
    // An SSE session ends with its stream. The transport would reconnect, but to a session that had no handshake.
    this.client.onerror = (error) => void (error instanceof SseError ? this.#lose("its stream ended") : this.#probe());
  }

  async listTools(): Promise<unknown[]> {
    if (!this.client.getServerCapabilities()?.tools) return [];
    const tools: unknown[][] = [];
    const cursors = new Set<string | undefined>([undefined]);
    // The set ignores a repeated cursor, so a server that repeats one cannot keep this loop going.
    for (const cursor of cursors) {
      const found = await this.client.request({ method: "tools/list", params: cursor ? { cursor } : {} }, toolsPage);
      tools.push(found.tools);
      if (found.nextCursor && cursors.size < MAX_PAGES) cursors.add(found.nextCursor);
    }
    return tools.flat();
  }

  /** Resolves to undefined if the call times out. */
  call({ name, input, schema, timeoutS }: ServerCall, context: ToolContext): Promise<CallToolResult | undefined> {
    const options: CallToolRequestOptions = {
      // From the schema, the client knows which inputs the server wants repeated in headers.
      toolDefinition: { name, inputSchema: { ...schema, type: "object" } },
      signal: context.signal,
      timeout: timeoutS * 1000,
      onprogress: ({ message, progress, total }) =>
        context.progress(message ?? `${progress}${total ? ` of ${total}` : ""}`),
    };
    return this.client.callTool({ name, arguments: input }, options).catch((error) => {
      if (hasCode(error, SdkErrorCode.RequestTimeout)) return undefined;
      throw error;
    });
  }

  /** Describes an error as a clause that the caller puts after a colon. */
  explain(error: unknown): string {
    const redact = (text: string): string => this.#authorizer?.withoutTokens(text) ?? text;
    if (error instanceof ProtocolError) return redact(error.message);
    if (this.closeReason && (this.#isLocal || hasCode(error, SdkErrorCode.ConnectionClosed))) return this.closeReason;
    const code = this.#statusOf(error);
    if ((code === 401 || code === 403) && this.#authorizer?.refusal) return redact(this.#authorizer.refusal);
    const status = code >= 300 ? `HTTP ${code}: ` : "";
    const hasCause = error instanceof Error && error.cause && !(error instanceof NetworkError);
    const text = redact(`${status}${messageOf(error)}${hasCause ? ` (${messageOf(error.cause)})` : ""}`);
    return text.replace(/\s+/g, " ").slice(0, 400).toWellFormed();
  }

  async close(): Promise<void> {
    const transport = this.#transport;
    this.client.onerror = undefined;
    const hasSession = transport instanceof StreamableHTTPClientTransport && !this.closeReason;
    if (hasSession) await within(CLOSE_TIMEOUT_MS, transport.terminateSession()).catch(() => {});
    await transport.close();
    if (this.#authorizer) await within(REFRESH_WAIT_MS, this.#authorizer.idle);
  }

  /** Checks after a broken stream whether the server is gone. Otherwise its calls would wait for their time-outs. */
  async #probe(): Promise<void> {
    if (this.#isProbing || this.closeReason) return;
    this.#isProbing = true;
    await this.client.request({ method: "tools/list" }, toolsPage).catch((error) => {
      // A TypeError means that the network failed. A 400 or 404 means that the server has forgotten the session.
      const isGone = error instanceof TypeError || [400, 404].includes(this.#statusOf(error));
      return isGone ? this.#lose(this.explain(error)) : undefined;
    });
    this.#isProbing = false;
  }

  /** Closing fails every open request alike, so each one first gets the chance to learn whether it was refused. */
  async #lose(reason: string): Promise<void> {
    this.closeReason ??= reason;
    await Promise.allSettled(this.#posts);
    await sleep(LAST_ANSWER_MS);
    await this.client.close();
  }

  #statusOf(error: unknown): number {
    if (error instanceof SdkHttpError) return error.status;
    if (error instanceof SseError) return error.code ?? 0;
    if (error instanceof InsufficientScopeError) return 403;
    return this.#isSse && this.#postStatus >= 400 ? this.#postStatus : 0;
  }
}

const hasCode = (error: unknown, code: SdkErrorCode): boolean => error instanceof SdkError && error.code === code;

/** The protocol prescribes 404. Many servers, the reference server among them, send a 400 that blames the session. */
async function saysSessionExpired(response: Response): Promise<boolean> {
  return response.status === 404 || (response.status === 400 && /session/i.test(await response.clone().text()));
}

const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

/** The client's own stdio transport cannot give a server a process group, and so leaves `npx`'s children running. */
function processTransport(server: ServerProcess, onLost: (reason: string) => void): Transport {
  const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  const receive = (bytes: Buffer): void => {
    try {
      buffer.append(bytes);
    } catch {
      onLost("it sent a message of over 64 MB");
      server.kill("SIGKILL");
    }
    for (;;) {
      // Some servers log to stdout. A line that is not a message is skipped.
      const message = attempt(() => buffer.readMessage());
      if (message === null) return;
      if (message) attempt(() => transport.onmessage?.(message));
    }
  };
  const transport: Transport = {
    async start() {
      server.child.stdout?.on("data", receive);
      void server.ended.then(onLost).then(() => transport.onclose?.());
    },
    send: async (message) => void server.child.stdin?.write(serializeMessage(message)),
    close: () => server.stop(),
  };
  return transport;
}
