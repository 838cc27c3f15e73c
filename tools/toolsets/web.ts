import type { WebFetchTool20260318, WebSearchTool20260318 } from "@anthropic-ai/sdk/resources/messages";
import { bareDomain, type Config } from "../../src/config/config.ts";

/** The limit for each request. Each search costs money, and each fetched page costs tokens. */
const DEFAULT_MAX_USES = 10;

/** The server runs these tools, so only their definitions are needed. */
export function webTools(config: Config["web"] = {}): (WebSearchTool20260318 | WebFetchTool20260318)[] {
  const { allowed_domains, blocked_domains, max_uses = DEFAULT_MAX_USES } = config;
  // The API takes one list or the other, and the config holds no more.
  const domains = {
    allowed_domains: allowed_domains?.map(bareDomain),
    blocked_domains: blocked_domains?.map(bareDomain),
  };
  // Otherwise they would be called from the server's code execution, which not every model has.
  const shared = { max_uses, ...domains, allowed_callers: ["direct" as const] };
  return [
    { type: "web_search_20260318", name: "web_search", ...shared },
    { type: "web_fetch_20260318", name: "web_fetch", ...shared },
  ];
}
