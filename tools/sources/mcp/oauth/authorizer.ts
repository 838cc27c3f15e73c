import { computeScopeUnion, extractWWWAuthenticateParams, type FetchLike } from "@modelcontextprotocol/client";
import type { OAuthConfig } from "../../../../src/config/server-schema.ts";
import { expand } from "../../../../src/config/variables.ts";
import { attempt } from "../../../../src/contract/attempt.ts";
import { messageOf } from "../../../../src/contract/errors.ts";
import { shellQuoted } from "../../../../src/contract/shell-quoted.ts";
import { proxyFetch } from "../../../../src/network/fetch.ts";
import { clientToken, refresh } from "./grants.ts";
import { type AuthRecord, readAuth, updateAuth } from "./store.ts";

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
