import * as z from "zod";
import { type Fields, isRecord } from "../contract/json.ts";
import { description, environment, seconds, toolSettings } from "./tool-schema.ts";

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
function withOwnKeys(entry: unknown): unknown {
  if (!isRecord(entry)) return entry;
  const { transport, requestInit, ...flat } = entry;
  const nested = [transport, requestInit, commandWithOwnKeys(entry)].filter(isRecord);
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
  if (typeof own.type === "string") own.type = ownTypeOf(own.type);
  if (Array.isArray(own.env)) own.env = assignmentsIn(own.env);
  if (own.oauth !== undefined) own.oauth = oauthWithOwnKeys(own.oauth);
  return own;
}

/** This goes by the type's letters alone, since `streamable-http` is also spelt with `_` and in camel case. */
function ownTypeOf(type: string): string {
  if (/^(streamable(http)?|remote)$/.test(lettersOf(type))) return "http";
  return lettersOf(type) === "local" ? "stdio" : type.toLowerCase();
}

/** Some clients take the command as a list of words, and some as `{ path, args, env }`. */
function commandWithOwnKeys({ command, args }: Fields): Fields | undefined {
  if (isRecord(command)) {
    const { path, ...rest } = command;
    return path === undefined ? undefined : { command: path, ...rest };
  }
  if (!Array.isArray(command) || command.length === 0) return undefined;
  return { command: command[0], args: [...command.slice(1), ...[args ?? []].flat()] };
}

/** A list of `NAME=value`, as Docker Compose has it. */
function assignmentsIn(list: readonly unknown[]): unknown {
  const pairs = list.map((item) => /^([^=]+)=(.*)$/s.exec(String(item))?.slice(1) ?? []);
  return pairs.every((pair) => pair.length > 0) ? Object.fromEntries(pairs) : list;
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
function byName(servers: unknown): unknown {
  const isNamed = (entry: unknown): entry is { name: string } => isRecord(entry) && typeof entry.name === "string";
  if (!Array.isArray(servers) || !servers.every(isNamed)) return servers;
  return Object.fromEntries(servers.map((entry) => [entry.name, entry]));
}

const secondsOf = (timeout: number): number | undefined =>
  timeout > MAX_TIMEOUT_S ? timeout / 1000 : timeout || undefined;

const lettersOf = (name: string): string => name.toLowerCase().replace(/[-_]/g, "");

const address = z.string().regex(/^(https?:\/\/\S|\$\{)/i, "expected an address that starts with https:// or http://.");
const program = z.string().trim().min(1, "must name a program.");
const toolsByName = z.record(
  z.string(),
  z.strictObject({ description: description.optional(), ...toolSettings.shape }),
);
const toolNames = z.array(z.string()).optional();

const oauth = z.strictObject({
  enabled: z.boolean().optional(),
  clientId: z.string().optional().describe("For a server that does not let clients register themselves"),
  clientSecret: z.string().optional(),
  clientMetadataUrl: z.string().optional().describe("A client ID metadata document that you host"),
  scopes: z.array(z.string()).optional().describe("Default: those that the server asks for"),
  callbackPort: z.int().min(1).max(65_535).optional().describe("Sign-in returns to http://localhost:PORT/callback"),
  redirectUri: z
    .string()
    .regex(/^http:\/\/(localhost|127\.0\.0\.1):\d+(\/[^?#\s]*)?$/, "expected http://localhost:PORT/PATH.")
    .optional(),
  grantType: z.enum(["authorization_code", "client_credentials"]).optional(),
  privateKey: z.string().optional().describe("For client_credentials: a PKCS #8 key in place of clientSecret"),
  algorithm: z.string().optional().describe("The private key's algorithm; default RS256"),
});
export type OAuthConfig = z.output<typeof oauth>;

const fields = z.strictObject({
  type: z.enum(["stdio", "http", "sse"]).optional().describe("Default: whichever the server speaks"),
  command: program.optional().describe("The program of a server that speaks on stdio"),
  args: z.array(z.string()).optional(),
  env: environment.optional().describe("Added to its environment"),
  envFile: z.string().optional().describe("A file of NAME=value lines, added to its environment"),
  cwd: z.string().optional().describe("Where it runs; default: the workspace"),
  url: address.optional().describe("The address of a Streamable HTTP or SSE server"),
  headers: environment.optional(),
  oauth: oauth.optional(),
  disabled: z.boolean().optional(),
  includeTools: toolNames.describe("Offer only these tools, by the server's own names"),
  excludeTools: toolNames.describe("Never offer these tools"),
  timeout_s: seconds.optional().describe("Seconds until a call of any of its tools is stopped; default 120"),
  tools: toolsByName.optional().describe("Footprints and limits, by the server's own names for its tools"),
});
export const SERVER_KEYS = Object.keys(fields.shape);
export type ServerConfig = z.output<typeof fields> & { readonly ignoredKeys?: readonly string[] };

const keysOfOtherTransport = (hasUrl: boolean) =>
  hasUrl ? (["args", "env", "envFile", "cwd"] as const) : (["headers", "oauth"] as const);

function checkTransport(server: ServerConfig, context: z.RefinementCtx): void {
  const { command, url, type, oauth, disabled } = server;
  const fault = (message: string, ...path: string[]): void => context.addIssue({ code: "custom", path, message });
  if (disabled) return;
  if ((command === undefined) === (url === undefined)) return void fault("give either command or url.");
  const other = url ? "command" : "url";
  if (type && (type === "stdio") === Boolean(url)) fault(`${type} is only for a server that has a ${other}.`, "type");
  for (const key of keysOfOtherTransport(Boolean(url)))
    if (server[key]) fault(`is only for a server that has a ${other}.`, key);
  if (oauth?.grantType === "client_credentials" && !(oauth.clientId && (oauth.clientSecret || oauth.privateKey)))
    fault("client_credentials needs clientId, and clientSecret or privateKey.", "oauth");
}

/** A pasted entry may hold keys that only its own client knows. They cost a warning, and the server still starts. */
function setAsideUnknownKeys(entry: unknown): unknown {
  if (!isRecord(entry)) return entry;
  const ignoredKeys: string[] = [];
  const isEmpty = (value: unknown): boolean => ["{}", "[]", "null", '""'].includes(JSON.stringify(value));
  const keep = (given: Fields, keys: readonly string[], prefix = ""): Fields => {
    for (const key of Object.keys(given))
      if (!keys.includes(key) && !isEmpty(given[key])) ignoredKeys.push(prefix + key);
    return Object.fromEntries(Object.entries(given).filter(([key]) => keys.includes(key)));
  };
  const misplaced: readonly string[] = keysOfOtherTransport(entry.url !== undefined);
  const serverKeys = SERVER_KEYS.filter((key) => !misplaced.includes(key));
  const server = keep(entry, serverKeys);
  if (isRecord(server.oauth)) server.oauth = keep(server.oauth, Object.keys(oauth.shape), "oauth.");
  return { ...server, ignoredKeys };
}

/** The keys of an entry that adjusts a server which is defined elsewhere. */
const ADJUSTING_KEYS = ["tools", "includeTools", "excludeTools", "timeout_s", "disabled", "env", "headers", "oauth"];

const ownServer = fields.superRefine((server, context) => {
  const keys = Object.keys(server);
  const onlyAdjusts = keys.length > 0 && keys.every((key) => ADJUSTING_KEYS.includes(key));
  if (!onlyAdjusts) checkTransport(server, context);
});

/** The servers under `mcp`, where an unknown key is an error, as in the rest of the config. */
export const ownServers = z.record(z.string(), z.preprocess(withOwnKeys, ownServer));

const pastedServer = z.preprocess(
  (entry) => setAsideUnknownKeys(withOwnKeys(entry)),
  z.looseObject({ ...fields.shape, ignoredKeys: z.array(z.string()).optional() }).superRefine(checkTransport),
);

/** The servers under `mcpServers`, as their vendors document them. */
export const pastedServers = z.preprocess(byName, z.record(z.string(), pastedServer));
