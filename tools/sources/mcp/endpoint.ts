import { readFileSync } from "node:fs";
import { parseEnv } from "node:util";
import type { Resolved } from "../../../src/config/config.ts";
import type { OAuthConfig, ServerConfig } from "../../../src/config/server-schema.ts";
import { expand, expandAll, isApiCredential } from "../../../src/config/variables.ts";
import { ServerProcess } from "../../process/server-process.ts";

interface RemoteEndpoint {
  readonly name: string;
  readonly url: string;
  readonly headers: Record<string, string>;
  /** Undefined if the server is never to be sent an OAuth token. */
  readonly oauth?: OAuthConfig;
}

export type Endpoint = ServerProcess | RemoteEndpoint;

/** The server has forgotten the session, and so has refused a request without acting on it. */
export class SessionExpiredError extends Error {}

/**
 * `handshake` opens with `initialize`, on stdio or Streamable HTTP. `discover` is the 2026-07-28 protocol, which has no
 * handshake, and whose first message would end some older servers. `sse` is the older HTTP transport.
 */
export type Protocol = "handshake" | "discover" | "sse";

/** The protocols to try, in order. Snippets often have the wrong `type`, so it only decides which one comes first. */
export function protocolsOf({ url, type }: ServerConfig): Protocol[] {
  if (url === undefined) return ["handshake", "discover"];
  const isSse = type ? type === "sse" : /\/sse\/?(\?|$)/.test(url);
  return isSse ? ["sse", "handshake", "discover"] : ["handshake", "discover", "sse"];
}

/** Fills in a server's variables, and starts its process if it has one. */
export function openEndpoint(name: string, spec: Resolved<ServerConfig>): Endpoint {
  const { command = "", args = [], env, envFile, cwd = spec.root, url } = spec;
  if (url !== undefined) return { name, url: addressOf(url), headers: expandAll(spec.headers), oauth: oauthOf(spec) };
  const options = { cwd: expand(cwd), env: { ...(envFile && variablesOf(envFile)), ...expandAll(env) } };
  return new ServerProcess(expand(command), args.map(expand), { ...options, stdio: "pipe" });
}

export const addressOf = (url: string): string => new URL(expand(url)).href;

/** A server whose config sets its own `Authorization` header has no use for a sign-in. */
export function oauthOf({ url, headers = {}, oauth = {} }: ServerConfig): OAuthConfig | undefined {
  const hasOwnToken = Object.keys(headers).some((name) => name.toLowerCase() === "authorization");
  return url === undefined || hasOwnToken || oauth.enabled === false ? undefined : oauth;
}

/** A project's `.env` often holds the API key, which a server gets only if `env` names it. */
function variablesOf(path: string): object {
  const variables = Object.entries(parseEnv(new TextDecoder().decode(readFileSync(path))));
  return Object.fromEntries(variables.filter(([name]) => !isApiCredential(name)));
}
