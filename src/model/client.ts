import { createRequire } from "node:module";
import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import { codeOf, messageOf, type NameOption, UsageError } from "../contract/errors.ts";
import type { Provider } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
import { proxyDispatcher, proxyFetch } from "../network/fetch.ts";
import { PROVIDER_FACTS } from "./providers.ts";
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

interface Connection {
  readonly provider?: Provider;
  readonly baseUrl?: string;
  readonly apiKey?: string;
}

export function createClient({ provider = "anthropic", baseUrl, apiKey }: Connection): Anthropic {
  const { env } = process;
  const { keyVariables } = PROVIDER_FACTS[provider];
  const seconds = Number(env.PARALLEL_AGENT_IDLE_TIMEOUT_S || IDLE_SECONDS);
  if (!(seconds > 0)) throw new UsageError("PARALLEL_AGENT_IDLE_TIMEOUT_S must be a number of seconds above 0.");
  if (apiKey) checkKey("The API key", apiKey);
  else for (const name of keyVariables) checkKey(name, env[name]?.trim());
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
  const hasKey = apiKey || keyVariables.some((name) => env[name]);
  const workspace = hasKey && env.ANTHROPIC_WORKSPACE_ID?.trim();
  if (workspace) checkKey("ANTHROPIC_WORKSPACE_ID", workspace);
  return new Anthropic({ ...options, ...(workspace && { defaultHeaders: { "anthropic-workspace-id": workspace } }) });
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

type Cloud = Exclude<Provider, "anthropic">;

/** Makes the client of a cloud provider. Anthropic's package for it is an optional install, and is loaded only here. */
function createCloudClient(provider: Cloud, options: ClientOptions): Anthropic {
  const { env } = process;
  const { title, credentials } = PROVIDER_FACTS[provider];
  const path = findPackage(provider);
  const load = createRequire(path);
  // Each package's client is the SDK's, without the endpoints that its cloud lacks.
  const sdk: Record<`Anthropic${Capitalize<Cloud>}`, new (options: object) => Anthropic> = load(path);
  const demand = (value: unknown, what: string): void => {
    if (!value) throw new UsageError(`${title} needs ${what}.`);
  };
  try {
    if (provider === "bedrock") {
      const awsRegion = env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined;
      return new sdk.AnthropicBedrock({ ...options, awsRegion, providerChainResolver: awsKeysThroughProxy(load) });
    }
    if (provider === "vertex") {
      demand(env.CLOUD_ML_REGION, "a region. Set CLOUD_ML_REGION, for example to global or us-east5");
      const projectId = env.ANTHROPIC_VERTEX_PROJECT_ID || env.GOOGLE_CLOUD_PROJECT || undefined;
      return new sdk.AnthropicVertex({ ...options, projectId });
    }
    const key = options.apiKey || env.ANTHROPIC_FOUNDRY_API_KEY;
    const token = env.ANTHROPIC_FOUNDRY_AUTH_TOKEN?.trim();
    demand(key || token, `credentials. Set ${credentials}`);
    demand(options.baseURL || env.ANTHROPIC_FOUNDRY_RESOURCE, "your resource's name. Set ANTHROPIC_FOUNDRY_RESOURCE");
    // The package refuses a resource beside a base URL. Here the base URL wins, as it does for every provider.
    const resource = options.baseURL ? "" : undefined;
    return new sdk.AnthropicFoundry({
      ...options,
      resource,
      azureADTokenProvider: key ? undefined : async () => token,
    });
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`${title}: ${messageOf(error)}`);
  }
}

/**
 * Looks for the package beside this program, which also finds a global install beside a global one. The workspace is
 * never searched, because its code would run with the user's credentials before anybody had trusted it.
 */
function findPackage(provider: Cloud): string {
  const name = `@anthropic-ai/${provider}-sdk`;
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch (error) {
    if (codeOf(error) !== "MODULE_NOT_FOUND") throw error;
    throw new UsageError(
      `${PROVIDER_FACTS[provider].title} needs the package ${name}. Install it beside parallel-agent: \`npm install -g ${name}\` if that is installed globally, or \`npm install ${name}\` in the project that has it.`,
    );
  }
}

/**
 * The Bedrock package asks STS or SSO for temporary keys without our `fetch`, and so without the proxy. Behind a
 * proxy, it is given the same chain of AWS credentials with connections that do use the proxy.
 */
function awsKeysThroughProxy(load: NodeJS.Require): (() => Promise<unknown>) | undefined {
  const { env } = process;
  if (env.AWS_ACCESS_KEY_ID || !(env.https_proxy || env.HTTPS_PROXY)) return undefined;
  let chain: unknown;
  return async () => {
    const dispatcher = await proxyDispatcher();
    const { FetchHttpHandler } = load("@smithy/fetch-http-handler");
    // Node 20's `fetch` adds a second length to one that is given, which the dispatcher refuses.
    const requestInit = ({ headers: { "content-length": _, ...headers } }: { headers: Record<string, string> }) => ({
      headers,
      dispatcher,
    });
    const requestHandler = new FetchHttpHandler({ requestInit });
    chain ??= load("@aws-sdk/credential-providers").fromNodeProviderChain({ clientConfig: { requestHandler } });
    return chain;
  };
}
