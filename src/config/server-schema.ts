import * as z from "zod";
import { isRecord } from "../contract/json.ts";
import { byName, withOwnKeys } from "./server-aliases.ts";
import { description, environment, seconds, toolSettings } from "./tool-schema.ts";

const address = z.string().regex(/^(https?:\/\/\S|\$\{)/i, "expected an address that starts with https:// or http://.");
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
  command: z
    .string()
    .min(1, "must name a program.")
    .optional()
    .describe("The program of a server that speaks on stdio"),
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
  tools: z
    .record(z.string(), z.strictObject({ description: description.optional(), ...toolSettings.shape }))
    .optional()
    .describe("Footprints and limits, by the server's own names for its tools"),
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
  const misplaced: readonly string[] = keysOfOtherTransport(entry.url !== undefined);
  const server = splitKeys(
    entry,
    SERVER_KEYS.filter((key) => !misplaced.includes(key)),
  );
  if (!isRecord(server.known.oauth)) return { ...server.known, ignoredKeys: server.ignored };
  const { known, ignored } = splitKeys(server.known.oauth, Object.keys(oauth.shape));
  return { ...server.known, oauth: known, ignoredKeys: [...server.ignored, ...ignored.map((key) => `oauth.${key}`)] };
}

function splitKeys(entry: Record<string, unknown>, keys: readonly string[]) {
  const isEmpty = (value: unknown): boolean => ["{}", "[]", "null", '""'].includes(JSON.stringify(value));
  return {
    known: Object.fromEntries(Object.entries(entry).filter(([key]) => keys.includes(key))),
    ignored: Object.keys(entry).filter((key) => !keys.includes(key) && !isEmpty(entry[key])),
  };
}

/** The servers under `mcp`, where an unknown key is an error, as in the rest of the config. */
export const ownServers = z.record(z.string(), z.preprocess(withOwnKeys, fields.superRefine(checkTransport)));

const pastedServer = z.preprocess(
  (entry) => setAsideUnknownKeys(withOwnKeys(entry)),
  z.looseObject({ ...fields.shape, ignoredKeys: z.array(z.string()).optional() }).superRefine(checkTransport),
);

/** The servers under `mcpServers`, as their vendors document them. */
export const pastedServers = z.preprocess(byName, z.record(z.string(), pastedServer));
