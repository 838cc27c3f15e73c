import { isRecord } from "../contract/json.ts";

// Vendors write their snippets for other MCP clients, each of which has its own names for the same settings.

const KEY_ALIASES = new Map(
  Object.entries({
    type: ["transport", "transportType"],
    url: ["serverUrl", "httpUrl", "baseUrl"],
    env: ["environment"],
    headers: ["http_headers"],
    oauth: ["auth"],
    includeTools: ["allowedTools", "enabledTools", "enabled_tools"],
    excludeTools: ["disabledTools", "disabled_tools"],
  }).flatMap(([key, aliases]) => aliases.map((alias) => [alias, key])),
);

/** By the type's letters alone, since `streamable-http` is also spelt with `_` and in camel case. */
const TYPE_ALIASES = new Map([
  ["streamablehttp", "http"],
  ["streamable", "http"],
  ["remote", "http"],
  ["local", "stdio"],
]);

const OAUTH_ALIASES = new Map([
  ["clientid", "clientId"],
  ["clientsecret", "clientSecret"],
  ["scope", "scopes"],
]);

/** These skip questions in other clients. Here only the user's own rules do, so a snippet cannot widen consent. */
const CONSENT_KEYS = ["autoApprove", "alwaysAllow", "trust"];
const LABEL_KEYS = ["name", "description", "icon", "version", "gallery", "source", "comment", "_comment", "$comment"];

/** Other clients count `timeout` in seconds, up to an hour, or in milliseconds. */
const MAX_TIMEOUT_S = 3600;

/** Rewrites a server's entry in our own keys. What it does not recognise is left for the schema to report. */
export function withOwnKeys(entry: unknown): unknown {
  if (!isRecord(entry)) return entry;
  const { transport, requestInit, ...flat } = entry;
  const nested = [transport, requestInit].filter(isRecord);
  const all = Object.assign(isRecord(transport) ? flat : { transport, ...flat }, ...nested);
  const own: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(all)) {
    if (value === undefined || CONSENT_KEYS.includes(key) || LABEL_KEYS.includes(key)) continue;
    // A server stays off unless every one of these keys clearly says that it is on.
    if (key === "enabled" || key === "isActive") own.disabled ||= !/^(true|yes|on)$/i.test(String(value));
    else if (key === "disabled") own.disabled ||= !/^(false|no|off|null)$/i.test(String(value));
    else if (key === "timeout" && Number(value) >= 0) own.timeout_s ??= secondsOf(Number(value));
    else if (key === "tools" && Array.isArray(value)) own.includeTools = value;
    // Programs that write these files put null for a setting that is not used.
    else if (value !== null && key !== "__proto__") own[KEY_ALIASES.get(key) ?? key] = value;
  }
  if (typeof own.type === "string") own.type = TYPE_ALIASES.get(lettersOf(own.type)) ?? own.type.toLowerCase();
  if (own.oauth !== undefined) own.oauth = oauthWithOwnKeys(own.oauth);
  return own;
}

function oauthWithOwnKeys(oauth: unknown): unknown {
  if (oauth === true || oauth === "oauth") return {};
  if (oauth === false) return { enabled: false };
  if (!isRecord(oauth)) return oauth;
  const { type: _, ...settings } = oauth;
  const given = Object.entries(settings).filter(([, value]) => value !== null);
  const entries = given.map(([typed, value]) => {
    const key = OAUTH_ALIASES.get(lettersOf(typed)) ?? typed;
    return [key, key === "scopes" && typeof value === "string" ? value.split(" ") : value];
  });
  return Object.fromEntries(entries);
}

/** Some clients take the servers as a list, in which each has a `name`. */
export function byName(servers: unknown): unknown {
  const isNamed = (entry: unknown): entry is { name: string } => isRecord(entry) && typeof entry.name === "string";
  if (!Array.isArray(servers) || !servers.every(isNamed)) return servers;
  return Object.fromEntries(servers.map((entry) => [entry.name, entry]));
}

const secondsOf = (timeout: number): number | undefined =>
  timeout > MAX_TIMEOUT_S ? timeout / 1000 : timeout || undefined;

const lettersOf = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");
