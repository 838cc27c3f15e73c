import type { Resolved } from "../../../src/config/config.ts";
import { didYouMean } from "../../../src/config/near-miss.ts";
import { SERVER_KEYS, type ServerConfig } from "../../../src/config/server-schema.ts";
import { withoutValues } from "../../../src/config/variables.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { within } from "../../common/deadline.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import type { Connection } from "./connection.ts";
import { openEndpoint, protocolsOf, SessionExpiredError } from "./endpoint.ts";
import { type CallServer, type ServerCall, toolsOf } from "./tools.ts";

/** A configured server, which starts in the background. If it dies, the next call starts it again. */
export class McpServer implements ToolSource {
  readonly name: string;
  readonly spec: Resolved<ServerConfig>;
  readonly started: Promise<void>;
  tools: readonly UserTool[] = [];
  /** Why it could not be started at first. */
  failure: string | undefined;
  readonly #key: string;
  readonly #context: SourceContext;
  readonly #code: TrustedCode;
  #listed = "";
  #listing: Promise<void> = Promise.resolve();
  #connecting: Promise<Connection> | undefined;
  #connection: Connection | undefined;
  #isClosed = false;

  constructor(key: string, spec: Resolved<ServerConfig>, context: SourceContext) {
    this.name = `The MCP server ${key}`;
    this.spec = spec;
    this.#key = key;
    this.#context = context;
    this.#code = TrustedCode.of(spec);
    this.started = spec.disabled ? Promise.resolve() : this.#start();
  }

  async #start(): Promise<void> {
    for (const ignored of this.spec.ignoredKeys ?? []) {
      const hint = SERVER_KEYS.some((key) => ignored.split(".")[0] === key) ? "" : didYouMean(ignored, SERVER_KEYS);
      this.#context.warn(`${this.name} has the key ${ignored}, which has no effect here.${hint}`);
    }
    await this.#connect().catch((error) => {
      this.failure = messageOf(error);
      if (!this.spec.isRequired) this.#context.warn(this.failure);
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#connection?.close();
  }

  #connect(): Promise<Connection> {
    this.#connecting ??= this.#open().finally(() => (this.#connecting = undefined));
    return this.#connecting;
  }

  /** Tries each protocol in turn. If the server rejects them all, the first rejection says the most. */
  async #open(): Promise<Connection> {
    let rejection: Error | undefined;
    for (const protocol of protocolsOf(this.spec)) {
      let connection: Connection | undefined;
      try {
        const endpoint = openEndpoint(this.#key, this.spec);
        // Loading the client takes a while, so the other servers and the prompt go first.
        await new Promise(setImmediate);
        const { Connection } = await import("./connection.ts");
        connection = new Connection(endpoint, protocol, () => connection && this.#list(connection).catch(() => {}));
        this.#connection = connection;
        if (this.#isClosed) throw new Error("the agent is closing");
        await connection.open();
        await this.#list(connection);
        return connection;
      } catch (error) {
        const failure = new Error(`${this.name} could not be started: ${this.#explain(error, connection)}`);
        this.#connection = undefined;
        await connection?.close();
        if (!connection?.wasRejected) throw failure;
        rejection ??= failure;
        if (this.#isClosed) break;
      }
    }
    throw rejection;
  }

  #list(connection: Connection): Promise<void> {
    const { warn, changed } = this.#context;
    const list = async (): Promise<void> => {
      const listed = await connection.listTools();
      const text = JSON.stringify(listed);
      if (text === this.#listed) return;
      this.#listed = text;
      const instructions = connection.client.getInstructions();
      this.tools = toolsOf(listed, { key: this.#key, spec: this.spec, instructions, send: this.#send, warn });
      changed();
    };
    this.#listing = this.#listing.then(list, list);
    return this.#listing;
  }

  /** A call that an expired session has refused did nothing, so it is sent once more, in a new session. */
  readonly #send = async (call: ServerCall, context: ToolContext, mayRepeat = true): ReturnType<CallServer> => {
    let connection = this.#connecting || this.#connection?.closeReason ? undefined : this.#connection;
    if (!connection) {
      await this.#code.confirm(context);
      connection = await within(call.timeoutS * 1000, this.#connect(), context.signal);
      if (!connection) throw new Error(`${this.name} did not come back within ${call.timeoutS} s.`);
    }
    try {
      return await connection.call(call, context);
    } catch (error) {
      const isExpiry = error instanceof SessionExpiredError;
      if (isExpiry && mayRepeat) return this.#send(call, context, false);
      const why = this.#explain(error, connection);
      if (isExpiry || !connection.closeReason) throw new Error(`${this.name} failed the call: ${why}`);
      throw new Error(
        `${this.name} was lost during this call, which may have done part of its work: ${why}. The next call starts it again.`,
      );
    }
  };

  #explain(error: unknown, connection?: Connection): string {
    return withoutValues(connection?.explain(error) ?? messageOf(error), JSON.stringify(this.spec));
  }
}
