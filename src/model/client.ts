import Anthropic from "@anthropic-ai/sdk";
import { UsageError } from "../contract/errors.ts";

/** The API holds back a long argument until it is whole, so a healthy stream can be silent for minutes. */
const IDLE_SECONDS = 300;

export function createClient({ baseUrl, apiKey }: { baseUrl?: string; apiKey?: string }): Anthropic {
  const seconds = Number(process.env.PARALLEL_AGENT_IDLE_TIMEOUT_S || IDLE_SECONDS);
  if (!(seconds > 0)) throw new UsageError("PARALLEL_AGENT_IDLE_TIMEOUT_S must be a number of seconds above 0.");
  if (baseUrl && !(URL.canParse(baseUrl) && /^https?:/i.test(baseUrl))) {
    throw new UsageError(`The base URL "${baseUrl}" is not an http:// or https:// address.`);
  }
  // A key that was pasted with a stray letter would fail as a header, with a message that shows the key.
  if (/[^ -~]/.test(apiKey ?? process.env.ANTHROPIC_API_KEY?.trim() ?? "")) {
    throw new UsageError("ANTHROPIC_API_KEY holds a line break or a character that is not ASCII. Set it again.");
  }
  const timeout = Math.ceil(seconds * 1000);
  return new Anthropic({
    baseURL: baseUrl,
    apiKey,
    timeout,
    streamIdleTimeout: timeout,
  });
}
