import { type NameOption, UsageError } from "../contract/errors.ts";
import type { Provider } from "../contract/model.ts";
import { DEFAULT_MODEL } from "./models.ts";

/** The options that need something of the server which not every provider has. */
const FEATURES = {
  web: "both web search and web fetch",
  browser: "the browser toolset",
  computer: "the computer toolset",
  fast: "fast mode as a choice for each request",
} as const;
type Feature = keyof typeof FEATURES;

interface ProviderFacts {
  readonly title: string;
  readonly defaultModel: string;
  readonly lacks: readonly Feature[];
  readonly baseUrlVariable: string;
  /** Where the provider's credentials come from, to follow "Check" in a message. */
  readonly credentials: string;
  /** The variables that hold a key or a token, which is sent as a header. */
  readonly keyVariables: readonly string[];
  /** The variables that hold or lead to those credentials, apart from the `ANTHROPIC_` ones, which no child gets. */
  readonly secretVariables?: readonly string[];
  /** The variables that name a file of credentials. */
  readonly fileVariables?: readonly string[];
}

export const PROVIDER_FACTS: Readonly<Record<Provider, ProviderFacts>> = {
  anthropic: {
    title: "Anthropic's API",
    defaultModel: DEFAULT_MODEL,
    lacks: [],
    baseUrlVariable: "ANTHROPIC_BASE_URL",
    credentials: "ANTHROPIC_API_KEY",
    keyVariables: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
  },
  bedrock: {
    title: "Amazon Bedrock",
    defaultModel: `global.anthropic.${DEFAULT_MODEL}`,
    lacks: ["web", "browser", "computer", "fast"],
    baseUrlVariable: "ANTHROPIC_BEDROCK_BASE_URL",
    credentials: "AWS_BEARER_TOKEN_BEDROCK, or your AWS keys or profile",
    keyVariables: ["AWS_BEARER_TOKEN_BEDROCK"],
    secretVariables: [
      ...["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"],
      ...["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"],
      ...["AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
    ],
    fileVariables: [
      ...["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"],
      ...["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    ],
  },
  vertex: {
    title: "Vertex AI",
    defaultModel: DEFAULT_MODEL,
    lacks: ["web"],
    baseUrlVariable: "ANTHROPIC_VERTEX_BASE_URL",
    credentials: "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
    keyVariables: [],
    secretVariables: ["GOOGLE_APPLICATION_CREDENTIALS", "google_application_credentials"],
    fileVariables: ["GOOGLE_APPLICATION_CREDENTIALS", "google_application_credentials"],
  },
  foundry: {
    title: "Microsoft Foundry",
    defaultModel: DEFAULT_MODEL,
    lacks: ["browser", "computer", "fast"],
    baseUrlVariable: "ANTHROPIC_FOUNDRY_BASE_URL",
    credentials: "ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    keyVariables: ["ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"],
  },
};

/** Refuses an option that the provider cannot serve, so that the user does not learn of it from a failed request. */
export function checkFeatures(
  provider: Provider,
  wanted: Partial<Record<Feature, boolean>>,
  nameOption: NameOption,
): void {
  const { title, lacks } = PROVIDER_FACTS[provider];
  const feature = lacks.find((name) => wanted[name]);
  if (!feature) return;
  throw new UsageError(
    `${nameOption(feature)} needs ${FEATURES[feature]}, which ${title} does not offer. Drop it, or use another provider.`,
  );
}
