import type Anthropic from "@anthropic-ai/sdk";
import type { NameOption } from "../contract/errors.ts";
import type { Provider } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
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
