import {
  auth,
  ClientCredentialsProvider,
  type FetchLike,
  OAuthError,
  PrivateKeyJwtProvider,
  refreshAuthorization,
} from "@modelcontextprotocol/client";
import type { OAuthConfig } from "../../../../src/config/server-schema.ts";
import { expand } from "../../../../src/config/variables.ts";
import { proxyFetch } from "../../../../src/network/fetch.ts";
import { type AuthRecord, type SignIn, tokenFields } from "./store.ts";

const REQUEST_TIMEOUT_MS = 20_000;

/** After one of these errors, the refresh token will never work again. */
const FINAL_ERRORS: readonly string[] = ["invalid_grant", "invalid_client", "unauthorized_client"];
const SCOPE_ERRORS: readonly string[] = ["invalid_scope", "invalid_request"];

/** The official client would write its diagnostics over the REPL. */
export const SILENT = { debug() {}, warn() {} };

/** For the authorization server. It never gets the headers that the config gives to the MCP server. */
export const oauthFetch: FetchLike = (url, init) =>
  proxyFetch(url, { ...init, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });

/** The options of the official `auth` for a server. Scopes from the config beat those that the server asks for. */
export function authOptions(url: string, { scopes }: OAuthConfig, challenge: AuthRecord["challenge"]) {
  const resourceMetadataUrl = challenge?.metadataUrl ? new URL(challenge.metadataUrl) : undefined;
  return { serverUrl: url, resourceMetadataUrl, scope: scopes?.join(" ") ?? challenge?.scope, fetchFn: oauthFetch };
}

/** New tokens for a sign-in, or undefined if it has ended. It throws if a later try may still succeed. */
export async function refresh(signIn: SignIn): Promise<SignIn | undefined> {
  const { refreshToken, issuerUrl, issuer, client, resource, scope } = signIn;
  if (!refreshToken) return undefined;
  const options = { metadata: issuer, clientInformation: client, refreshToken, resource, fetchFn: oauthFetch };
  try {
    // Some servers give a default scope unless the renewal names one, and others refuse a renewal that does.
    const tokens = await refreshAuthorization(issuerUrl, { ...options, scope }).catch((error) => {
      if (!scope || !(error instanceof OAuthError) || !SCOPE_ERRORS.includes(error.code)) throw error;
      return refreshAuthorization(issuerUrl, options);
    });
    return { ...signIn, ...tokenFields(tokens) };
  } catch (error) {
    if (error instanceof OAuthError && FINAL_ERRORS.includes(error.code)) return undefined;
    throw error;
  }
}

/** A token for a client that signs in as itself, with no person. It is cheap to get again, so it is not stored. */
export async function clientToken(
  url: string,
  config: OAuthConfig,
  challenge: AuthRecord["challenge"],
): Promise<string | undefined> {
  const { clientId = "", clientSecret = "", privateKey, algorithm = "RS256" } = config;
  const client = { clientId: expand(clientId), logger: SILENT };
  const provider = privateKey
    ? new PrivateKeyJwtProvider({ ...client, privateKey: expand(privateKey), algorithm })
    : new ClientCredentialsProvider({ ...client, clientSecret: expand(clientSecret) });
  await auth(provider, authOptions(url, config, challenge));
  return provider.tokens()?.access_token;
}
