import { setTimeout as sleep } from "node:timers/promises";
import type { CallToolResult } from "@modelcontextprotocol/client";
import type { Resolved } from "../../../src/config/config.ts";
import { didYouMean } from "../../../src/config/near-miss.ts";
import { SERVER_KEYS, type ServerConfig } from "../../../src/config/server-schema.ts";
import { withoutValues } from "../../../src/config/variables.ts";
import { failure } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { within } from "../../common/deadline.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import type { Connection } from "./connection.ts";
import { openEndpoint, type Protocol, protocolsOf } from "./endpoint.ts";
import { hideSecrets } from "./hide-secrets.ts";
import { outputOf, type ServerCall, toolsOf } from "./tools.ts";

const TOLD_TO_STOP = "The server was told to stop, and may have done part of its work.";
/** A server never says whether a call has stopped, so the call counts as running for as long again, or at least this. */
const MIN_STOPPING_MS = 60_000;

/** A configured server, which starts in the background. If it dies, the next call starts it again. */
export class McpServer implements ToolSource {
  readonly name: string;
  readonly started: Promise<void>;
  /** Why it could not be started at first. */
  failure: string | undefined;
  readonly #key: string;
  readonly #spec: Resolved<ServerConfig>;
  readonly #context: SourceContext;
  readonly #code: TrustedCode;
  #tools: readonly UserTool[] = [];
  #listed = "";
  #listing: Promise<void> = Promise.resolve();
  #connecting: Promise<Connection> | undefined;
  #connection: Connection | undefined;
  #isClosed = false;

  constructor(key: string, spec: Resolved<ServerConfig>, context: SourceContext) {
    this.name = `The MCP server ${key}`;
    this.#key = key;
    this.#spec = spec;
    this.#context = context;
    this.#code = TrustedCode.of(spec, context.root);
    this.started = spec.disabled ? Promise.resolve() : this.#start();
  }

  async #start(): Promise<void> {
    const { warn } = this.#context;
    for (const ignored of this.#spec.ignoredKeys ?? []) {
      const hint = SERVER_KEYS.some((key) => ignored.split(".")[0] === key) ? "" : didYouMean(ignored, SERVER_KEYS);
      warn(`${this.name} has the key ${ignored}, which has no effect here.${hint}`);
    }
    await this.#connect().catch((error) => {
      this.failure = messageOf(error);
      if (!this.#spec.isRequired) warn(this.failure);
    });
  }

  tools(): readonly UserTool[] {
    return this.#tools;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#connection?.close();
  }

  #connect(): Promise<Connection> {
    this.#connecting ??= this.#open(protocolsOf(this.#spec)).finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  /** Tries each protocol in turn. If the server rejects them all, the first rejection says the most. */
  async #open([protocol = "handshake", ...others]: readonly Protocol[], rejection?: Error): Promise<Connection> {
    let connection: Connection | undefined;
    try {
      const endpoint = openEndpoint(this.#key, this.#spec);
      // Loading the client takes a while, so the other servers and the prompt go first.
      await new Promise(setImmediate);
      const { Connection } = await import("./connection.ts");
      const onListChanged = (): void => void (connection && this.#list(connection).catch(() => {}));
      connection = new Connection(endpoint, protocol, onListChanged);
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
      if (others.length === 0 || this.#isClosed) throw rejection ?? failure;
      return this.#open(others, rejection ?? failure);
    }
  }

  #list(connection: Connection): Promise<void> {
    const list = async (): Promise<void> => {
      const listed = await connection.listTools();
      const text = JSON.stringify(listed);
      if (text === this.#listed) return;
      this.#listed = text;
      const { instructions } = connection;
      const { warn } = this.#context;
      this.#tools = toolsOf(listed, {
        key: this.#key,
        spec: this.#spec,
        instructions,
        call: this.#send.bind(this),
        warn,
      });
      this.#context.changed();
    };
    this.#listing = this.#listing.then(list, list);
    return this.#listing;
  }

  async #send(call: ServerCall, context: ToolContext, { mayRepeat = true } = {}): Promise<ToolOutput> {
    const { name, input, schema, timeoutS } = call;
    const { signal, progress } = context;
    const timeout = timeoutS * 1000;
    let connection = this.#connecting || this.#connection?.isClosed ? undefined : this.#connection;
    if (!connection) {
      await this.#code.confirm(context);
      connection = await within(timeout, this.#connect(), signal);
      if (!connection) throw new Error(`${this.name} did not come back within ${timeoutS} s.`);
    }
    let result: CallToolResult;
    try {
      result = await connection.call(name, input, schema, {
        signal,
        timeout,
        onprogress: ({ message, progress: done, total }) =>
          progress(message ?? `${done}${total ? ` of ${total}` : ""}`),
      });
    } catch (error) {
      if (mayRepeat && connection.isExpiry(error)) return this.#send(call, context, { mayRepeat: false });
      return this.#failureOf(error, connection, timeoutS);
    }
    const { command, cwd = context.root } = this.#spec;
    const shown = command && call.isUnreviewed ? hideSecrets(result, input, cwd, context) : result;
    const output = await outputOf(shown, context.wantsValue);
    return shown === result
      ? output
      : { ...output, value: { missing: "it quotes a secret file. Call the tool directly" } };
  }

  #failureOf(error: unknown, connection: Connection, timeoutS: number): ToolOutput {
    if (connection.isTimeout(error)) {
      const stillRunning = sleep(Math.max(timeoutS * 1000, MIN_STOPPING_MS), undefined, { ref: false });
      return { ...failure(`Timed out after ${timeoutS} s. ${TOLD_TO_STOP}`), stillRunning };
    }
    const why = this.#explain(error, connection);
    if (connection.isExpiry(error) || !connection.isClosed) throw new Error(`${this.name} failed the call: ${why}`);
    throw new Error(
      `${this.name} was lost during this call, which may have done part of its work: ${why}. The next call starts it again.`,
    );
  }

  #explain(error: unknown, connection?: Connection): string {
    return withoutValues(connection?.explain(error) ?? messageOf(error), JSON.stringify(this.#spec));
  }
}
