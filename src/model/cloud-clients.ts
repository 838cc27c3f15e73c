import { createRequire } from "node:module";
import type Anthropic from "@anthropic-ai/sdk";
import type { ClientOptions } from "@anthropic-ai/sdk";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";
import type { Provider } from "../contract/model.ts";
import { proxyDispatcher } from "../network/fetch.ts";
import { PROVIDER_FACTS } from "./providers.ts";

type Cloud = Exclude<Provider, "anthropic">;

/** Each package's client is the SDK's, without the endpoints that its cloud lacks. */
type Client = new (options: object) => Anthropic;

/** Makes the client of a cloud provider. Anthropic's package for it is an optional install, and is loaded only here. */
export function createCloudClient(provider: Cloud, options: ClientOptions): Anthropic {
  const { env } = process;
  const { title, credentials } = PROVIDER_FACTS[provider];
  const path = findPackage(provider);
  const load = createRequire(path);
  const sdk: Record<"AnthropicBedrock" | "AnthropicVertex" | "AnthropicFoundry", Client> = load(path);
  const demand = (value: unknown, what: string): void => {
    if (!value) throw new UsageError(`${title} needs ${what}.`);
  };
  try {
    switch (provider) {
      case "bedrock":
        return new sdk.AnthropicBedrock({
          ...options,
          awsRegion: env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined,
          providerChainResolver: awsCredentialsThroughProxy(load),
        });
      case "vertex":
        demand(env.CLOUD_ML_REGION, "a region. Set CLOUD_ML_REGION, for example to global or us-east5");
        return new sdk.AnthropicVertex({
          ...options,
          projectId: env.ANTHROPIC_VERTEX_PROJECT_ID || env.GOOGLE_CLOUD_PROJECT || undefined,
        });
      case "foundry": {
        const [key, token] = [
          options.apiKey || env.ANTHROPIC_FOUNDRY_API_KEY,
          env.ANTHROPIC_FOUNDRY_AUTH_TOKEN?.trim(),
        ];
        demand(key || token, `credentials. Set ${credentials}`);
        demand(
          options.baseURL || env.ANTHROPIC_FOUNDRY_RESOURCE,
          "your resource's name. Set ANTHROPIC_FOUNDRY_RESOURCE",
        );
        return new sdk.AnthropicFoundry({
          ...options,
          // The package refuses a resource beside a base URL. Here the base URL wins, as it does for every provider.
          resource: options.baseURL ? "" : undefined,
          azureADTokenProvider: key ? undefined : async () => token,
        });
      }
    }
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
function awsCredentialsThroughProxy(load: NodeJS.Require): (() => Promise<unknown>) | undefined {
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
