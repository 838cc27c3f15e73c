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
import { type Challenge, readAuth, type SignIn, tokenFields, updateAuth } from "./store.ts";

/** Sends a request with a token. A response that has refused an earlier token is dropped first. */
type Send = (token: string | undefined, refused?: Response) => Promise<Response>;

/** Adds a server's token to its requests, and renews it. It never starts a sign-in, which is left to `mcp login`. */
export class Authorizer {
  /** Why the server last refused a request, and what the user can do about it. It may quote a secret. */
  refusal: string | undefined;
  /** Resolves once no refresh is under way. To exit during one would lose the only valid refresh token. */
  idle: Promise<unknown> = Promise.resolve();
  readonly #name: string;
  readonly #url: string;
  readonly #config: OAuthConfig;
  /** The tokens and client secrets that have been sent to the server or to its authorization server. */
  readonly #sentSecrets = new Set<string | undefined>();
  #clientToken: Promise<string | undefined> | undefined;
  #clientScope: string | undefined;

  constructor(name: string, url: string, config: OAuthConfig) {
    this.#name = name;
    this.#url = url;
    this.#config = config;
  }

  /** A server may repeat a token or a client secret in an error, which the model reads. */
  withoutTokens(message: string): string {
    return [...this.#sentSecrets].reduce<string>((text, it) => (it ? text.replaceAll(it, "[token]") : text), message);
  }

  readonly fetch: FetchLike = async (url, init) => {
    if (new URL(url).origin !== new URL(this.#url).origin) return proxyFetch(url, init);
    const send: Send = async (token, refused) => {
      await refused?.body?.cancel();
      if (!token) return proxyFetch(url, init);
      this.#sentSecrets.add(token);
      const headers = new Headers(init?.headers);
      headers.set("authorization", `Bearer ${token}`);
      return proxyFetch(url, { ...init, headers });
    };
    return this.#config.grantType === "client_credentials" ? this.#asClient(send) : this.#asUser(send);
  };

  async #asUser(send: Send): Promise<Response> {
    let failure: string | undefined;
    const renew = (stale: string): Promise<string | undefined> =>
      this.#renew(stale).catch((error) => {
        failure = `your sign-in could not be renewed: ${messageOf(error)}`;
        return stale;
      });
    const { signIn } = readAuth(this.#url);
    const hasExpired = signIn?.refreshToken && (signIn.expiresAt ?? Infinity) <= Date.now();
    const token = hasExpired ? await renew(signIn.accessToken) : signIn?.accessToken;
    let response = await send(token);
    if (response.status === 401 && token && !failure) {
      const renewed = await renew(token);
      if (renewed && !failure) response = await send(renewed, response);
    }
    if (response.status === 403) this.refusal = undefined;
    const challenge = challengeOf(response);
    if (!challenge) return response;

    await saveChallenge(this.#url, challenge).catch(() => {});
    const lacksToken = signIn ? "no longer accepts your sign-in" : "asks for a sign-in";
    const state = response.status === 403 ? "needs more permissions" : lacksToken;
    const advice = `Run \`parallel-agent mcp login ${quoted(this.#name)}\` in a terminal, or give it a token in headers`;
    this.refusal = failure ?? `it ${state} (HTTP ${response.status}). ${advice}`;
    return response;
  }

  async #asClient(send: Send): Promise<Response> {
    const used = this.#clientToken;
    const response = await send(await used);
    const challenge = challengeOf(response);
    if (!challenge) return response;
    // Requests that were refused together share one new token.
    if (this.#clientToken === used) this.#clientToken = this.#newClientToken(challenge);
    const token = await this.#clientToken;
    return token ? send(token, response) : response;
  }

  /** A token for a client that signs in as itself, with no person. It is cheap to get again, so it is not stored. */
  async #newClientToken(challenge: Challenge): Promise<string | undefined> {
    const { clientId = "", clientSecret = "", privateKey, algorithm = "RS256" } = this.#config;
    this.refusal = undefined;
    this.#sentSecrets.add(attempt(() => expand(clientSecret)));
    this.#clientScope = computeScopeUnion(this.#clientScope, challenge.scope);
    try {
      const client = { clientId: expand(clientId), logger: SILENT };
      const provider = privateKey
        ? new PrivateKeyJwtProvider({ ...client, privateKey: expand(privateKey), algorithm })
        : new ClientCredentialsProvider({ ...client, clientSecret: expand(clientSecret) });
      await auth(provider, authOptions(this.#url, this.#config, { ...challenge, scope: this.#clientScope }));
      return provider.tokens()?.access_token;
    } catch (error) {
      this.refusal = `its client credentials got no token: ${messageOf(error)}`;
      return undefined;
    }
  }

  /** Returns a newer token than the stale one. If another request or process has got one already, that one is used. */
  async #renew(stale: string): Promise<string | undefined> {
    const renewing = this.idle.then(() =>
      updateAuth(this.#url, async (now) => {
        if (now.signIn?.accessToken !== stale) return now;
        this.#sentSecrets.add(now.signIn.refreshToken).add(now.signIn.client.client_secret);
        return { ...now, signIn: await refresh(now.signIn) };
      }),
    );
    this.idle = renewing.catch(() => {});
    return (await renewing).signIn?.accessToken;
  }
}

/** What a response asks for, if it refuses the request for lack of a token or of a scope. */
function challengeOf(response: Response): Challenge | undefined {
  const { error, scope, resourceMetadataUrl } = extractWWWAuthenticateParams(response);
  const isRefusal = response.status === 401 || (response.status === 403 && error === "insufficient_scope");
  return isRefusal ? { scope, metadataUrl: resourceMetadataUrl?.href } : undefined;
}

/** Scopes add up, so that signing in again for one tool does not lose the others. */
function saveChallenge(url: string, asked: Challenge): Promise<unknown> {
  return updateAuth(url, async ({ challenge: before, signIn }) => {
    const scope = asked.scope ? computeScopeUnion(before?.scope, signIn?.scope, asked.scope) : before?.scope;
    return { signIn, challenge: { scope, metadataUrl: asked.metadataUrl ?? before?.metadataUrl } };
  });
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
export function authOptions(url: string, { scopes }: OAuthConfig, challenge: Challenge | undefined) {
  const resourceMetadataUrl = challenge?.metadataUrl ? new URL(challenge.metadataUrl) : undefined;
  return { serverUrl: url, resourceMetadataUrl, scope: scopes?.join(" ") ?? challenge?.scope, fetchFn: oauthFetch };
}

/** New tokens for a sign-in, or undefined if it has ended. It throws if a later try may still succeed. */
async function refresh(signIn: SignIn): Promise<SignIn | undefined> {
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
