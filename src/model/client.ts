import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import { type NameOption, UsageError } from "../contract/errors.ts";
import type { Provider } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
import { proxyFetch } from "../network/fetch.ts";
import { createCloudClient } from "./cloud-clients.ts";
import { ServerLimits } from "./server-limits.ts";

/** The server that an agent's requests go to. All of the agent's conversations share one. */
export interface Endpoint {
  /** It may be the caller's own, from another copy of the SDK. */
  readonly client: Anthropic;
  readonly provider: Provider;
  readonly limits: ServerLimits;
  /** The user's prices, by model id. */
  readonly prices?: Readonly<Record<string, Price>>;
  readonly nameOption: NameOption;
}

export function endpointOf(client: Anthropic, settings: Partial<Omit<Endpoint, "client" | "limits">> = {}): Endpoint {
  const { provider = "anthropic", prices, nameOption = (option) => option } = settings;
  return { client, provider, prices, nameOption, limits: new ServerLimits() };
}

/**
 * Every request turns off the SDK's retries, which would multiply with ours. Ours also cover a stream that has begun,
 * report their waits, and never create a Message Batch twice.
 */
export const NO_SDK_RETRIES = { maxRetries: 0 } as const;

/** The API holds back a long argument until it is whole, so a healthy stream can be silent for minutes. */
const IDLE_SECONDS = 300;

const KEY_VARIABLES: Record<Provider, readonly string[]> = {
  anthropic: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  bedrock: ["AWS_BEARER_TOKEN_BEDROCK"],
  vertex: [],
  foundry: ["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"],
};

interface Connection {
  readonly provider?: Provider;
  readonly baseUrl?: string;
  readonly apiKey?: string;
}

export function createClient({ provider = "anthropic", baseUrl, apiKey }: Connection): Anthropic {
  const { env } = process;
  const seconds = Number(env.PARALLEL_AGENT_IDLE_TIMEOUT_S || IDLE_SECONDS);
  if (!(seconds > 0)) throw new UsageError("PARALLEL_AGENT_IDLE_TIMEOUT_S must be a number of seconds above 0.");
  if (apiKey) checkKey("The API key", apiKey);
  else for (const name of KEY_VARIABLES[provider]) checkKey(name, env[name]?.trim());
  checkKey("ANTHROPIC_CUSTOM_HEADERS", env.ANTHROPIC_CUSTOM_HEADERS?.replace(/\r?\n|\t/g, " "));

  const timeout = Math.ceil(seconds * 1000);
  const options: ClientOptions = {
    baseURL: baseUrl ? baseUrlFor(provider, baseUrl) : undefined,
    apiKey,
    fetch: proxyFetch,
    // A redirect would carry a key in `x-api-key` to another host.
    fetchOptions: { redirect: "manual" },
    timeout,
    streamIdleTimeout: timeout,
  };
  if (provider !== "anthropic") return createCloudClient(provider, options);
  // The SDK applies the variable to profiles and federation, but not to a key that belongs to no workspace.
  const hasKey = apiKey || KEY_VARIABLES.anthropic.some((name) => env[name]);
  const workspace = hasKey && env.ANTHROPIC_WORKSPACE_ID?.trim();
  if (!workspace) return new Anthropic(options);
  checkKey("ANTHROPIC_WORKSPACE_ID", workspace);
  return new Anthropic({ ...options, defaultHeaders: { "anthropic-workspace-id": workspace } });
}

/** A key that was pasted with a stray letter would fail as a header, with a message that shows the key. */
function checkKey(name: string, value = ""): void {
  if (/[^ -~]/.test(value))
    throw new UsageError(`${name} holds a line break or a character that is not ASCII. Set it again.`);
}

function baseUrlFor(provider: Provider, given: string): string {
  const address = given.trim();
  if (!(URL.canParse(address) && /^https?:/i.test(address)))
    throw new UsageError(`The base URL "${given}" is not an http:// or https:// address.`);
  const { username, password } = new URL(address);
  if (username || password)
    throw new UsageError("The base URL holds a user name or password. Send those with ANTHROPIC_CUSTOM_HEADERS.");
  // Gateways document their address with the path that the SDK adds by itself. Bedrock and Vertex have other paths.
  return provider === "bedrock" || provider === "vertex" ? address : address.replace(/\/v1(\/messages)?\/*$/, "");
}
