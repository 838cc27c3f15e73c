import {
  auth,
  ClientCredentialsProvider,
  computeScopeUnion,
  extractWWWAuthenticateParams,
  type FetchLike,
  OAuthError,
  PrivateKeyJwtProvider,
  refreshAuthorization,
} from "@modelcontextprotocol/client";
import type { OAuthConfig } from "../../../../src/config/server-schema.ts";
import { expand } from "../../../../src/config/variables.ts";
import { attempt, messageOf } from "../../../../src/contract/errors.ts";
import { shellQuoted } from "../../../../src/contract/text.ts";
import { proxyFetch } from "../../../../src/network/fetch.ts";
import { type AuthRecord, readAuth, type SignIn, tokenFields, updateAuth } from "./store.ts";

/** Adds a server's token to its requests, and renews it. It never starts a sign-in, which is left to `mcp login`. */
export class Authorizer {
  readonly #name: string;
  readonly #url: string;
  readonly #config: OAuthConfig;
  /** The tokens and client secrets that have been sent to the server or to its authorization server. */
  readonly #sentSecrets = new Set<string>();
  #clientToken: Promise<string | undefined> | undefined;
  #clientScope: string | undefined;
  #renewing: Promise<unknown> = Promise.resolve();
  #refusal: string | undefined;

  constructor(name: string, url: string, config: OAuthConfig) {
    this.#name = name;
    this.#url = url;
    this.#config = config;
  }

  /** Why the server last refused a request, and what the user can do about it. */
  get refusal(): string | undefined {
    return this.#refusal && this.withoutTokens(this.#refusal);
  }

  /** Resolves once no refresh is under way. To exit during one would lose the only valid refresh token. */
  get idle(): Promise<unknown> {
    return this.#renewing;
  }

  /** A server may repeat a token or a client secret in an error, which the model reads. */
  withoutTokens(message: string): string {
    return [...this.#sentSecrets].reduce((text, token) => text.replaceAll(token, "[token]"), message);
  }

  readonly fetch: FetchLike = async (url, init) => {
    if (new URL(url).origin !== new URL(this.#url).origin) return proxyFetch(url, init);
    const send = (token: string | undefined): Promise<Response> => {
      const headers = new Headers(init?.headers);
      if (!token) return proxyFetch(url, init);
      this.#sentSecrets.add(token);
      headers.set("authorization", `Bearer ${token}`);
      return proxyFetch(url, { ...init, headers });
    };
    return this.#config.grantType === "client_credentials" ? this.#asClient(send) : this.#asUser(send);
  };

  async #asUser(send: (token: string | undefined) => Promise<Response>): Promise<Response> {
    let failure: unknown;
    const renew = (stale: string): Promise<string | undefined> =>
      this.#renew(stale).catch((error) => {
        failure = error;
        return stale;
      });
    const { signIn } = readAuth(this.#url);
    const hasExpired = signIn?.refreshToken && (signIn.expiresAt ?? Infinity) <= Date.now();
    const token = hasExpired ? await renew(signIn.accessToken) : signIn?.accessToken;
    let response = await send(token);
    if (response.status === 401 && token && !failure) {
      const renewed = await renew(token);
      if (renewed && !failure) response = await resend(response, () => send(renewed));
    }
    const needsScope = asksForScope(response);
    if (response.status === 403) this.#refusal = undefined;
    if (response.status !== 401 && !needsScope) return response;

    await this.#saveChallenge(response).catch(() => {});
    const state = needsScope
      ? "needs more permissions"
      : signIn
        ? "no longer accepts your sign-in"
        : "asks for a sign-in";
    this.#refusal = failure
      ? `your sign-in could not be renewed: ${messageOf(failure)}`
      : `it ${state} (HTTP ${response.status}). Run \`parallel-agent mcp login ${quoted(this.#name)}\` in a terminal, or give it a token in headers`;
    return response;
  }

  async #asClient(send: (token: string | undefined) => Promise<Response>): Promise<Response> {
    const used = this.#clientToken;
    const response = await send(await used);
    if (response.status !== 401 && !asksForScope(response)) return response;
    // Requests that were refused together share one new token.
    if (this.#clientToken === used) {
      this.#refusal = undefined;
      this.#noteSecrets(attempt(() => expand(this.#config.clientSecret ?? "")));
      const challenge = challengeOf(response);
      this.#clientScope = computeScopeUnion(this.#clientScope, challenge.scope);
      this.#clientToken = clientToken(this.#url, this.#config, { ...challenge, scope: this.#clientScope }).catch(
        (error) => {
          this.#refusal = `its client credentials got no token: ${messageOf(error)}`;
          return undefined;
        },
      );
    }
    const token = await this.#clientToken;
    return token ? resend(response, () => send(token)) : response;
  }

  /** Returns a newer token than the stale one. If another request or process has got one already, that one is used. */
  async #renew(stale: string): Promise<string | undefined> {
    const renewing = this.#renewing.then(() =>
      updateAuth(this.#url, async (now) => {
        if (now.signIn?.accessToken !== stale) return now;
        this.#noteSecrets(now.signIn.refreshToken, now.signIn.client.client_secret);
        return { ...now, signIn: await refresh(now.signIn) };
      }),
    );
    this.#renewing = renewing.catch(() => {});
    return (await renewing).signIn?.accessToken;
  }

  #noteSecrets(...secrets: (string | undefined)[]): void {
    for (const secret of secrets) if (secret) this.#sentSecrets.add(secret);
  }

  /** Scopes add up, so that signing in again for one tool does not lose the others. */
  async #saveChallenge(response: Response): Promise<void> {
    const { scope, metadataUrl } = challengeOf(response);
    await updateAuth(this.#url, async ({ challenge, signIn }) => ({
      signIn,
      challenge: {
        scope: scope ? computeScopeUnion(challenge?.scope, signIn?.scope, scope) : challenge?.scope,
        metadataUrl: metadataUrl ?? challenge?.metadataUrl,
      },
    }));
  }
}

const asksForScope = (response: Response): boolean =>
  response.status === 403 && extractWWWAuthenticateParams(response).error === "insufficient_scope";

function challengeOf(response: Response): NonNullable<AuthRecord["challenge"]> {
  const { scope, resourceMetadataUrl } = extractWWWAuthenticateParams(response);
  return { scope, metadataUrl: resourceMetadataUrl?.href };
}

async function resend(refused: Response, send: () => Promise<Response>): Promise<Response> {
  await refused.body?.cancel();
  return send();
}

/** A name as one word of a shell command. */
const quoted = (name: string): string => (/^\w[\w./-]*$/.test(name) ? name : shellQuoted(name));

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
async function clientToken(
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
