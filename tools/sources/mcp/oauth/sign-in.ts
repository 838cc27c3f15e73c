import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import {
  auth,
  discoverOAuthServerInfo,
  IssuerMismatchError,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type OAuthTokens,
  type StoredOAuthClientInformation,
} from "@modelcontextprotocol/client";
import manifest from "../../../../package.json" with { type: "json" };
import type { OAuthConfig } from "../../../../src/config/server-schema.ts";
import { expand } from "../../../../src/config/variables.ts";
import { attempt, messageOf } from "../../../../src/contract/errors.ts";
import { deferred } from "../../../../src/contract/waiting.ts";
import { within } from "../../../common/deadline.ts";
import { authOptions, oauthFetch, SILENT } from "./authorizer.ts";
import { readAuth, tokenFields, updateAuth } from "./store.ts";

const WAIT_MINUTES = 5;

/** Takes the address that the browser was sent to, and says whether it answers this sign-in. */
type Accept = (address: string) => boolean;

/** Takes the user to the sign-in page. `accept` is for an answer that reaches us another way than by the callback. */
export type ShowPage = (page: URL, accept: Accept) => void;

/** What the official client learns during one sign-in. */
interface Flow {
  client?: StoredOAuthClientInformation;
  discovery?: OAuthDiscoveryState;
  resource?: string;
  scope?: string;
  verifier?: string;
  tokens?: OAuthTokens;
}

/** Signs a person in through their browser. An earlier sign-in is replaced only once this one has succeeded. */
export async function signIn(url: string, config: OAuthConfig, show: ShowPage): Promise<void> {
  const { clientId, clientSecret, clientMetadataUrl } = config;
  // The answer must repeat this value, so that no other page can complete the sign-in with its own code.
  const state = randomUUID();
  const answered = deferred<URLSearchParams>();
  const accept: Accept = (address) => {
    const params = attempt(() => new URL(address.trim(), "http://localhost").searchParams);
    if (params?.get("state") !== state) return false;
    answered.resolve(params);
    return true;
  };

  // Without a client id in the config, each sign-in registers anew, because the callback's port differs each time.
  const flow: Flow = {};
  if (clientId) flow.client = { client_id: expand(clientId), client_secret: clientSecret && expand(clientSecret) };
  const callback = await openCallback(config, accept);
  const remember = (learnt: Flow): void => void Object.assign(flow, learnt);
  const provider: OAuthClientProvider = {
    redirectUrl: callback.url,
    clientMetadata: { client_name: manifest.name, redirect_uris: [callback.url], token_endpoint_auth_method: "none" },
    clientMetadataUrl,
    sdkLogger: SILENT,
    state: () => state,
    clientInformation: () => flow.client,
    saveClientInformation: (client) => remember({ client }),
    discoveryState: () => flow.discovery,
    saveDiscoveryState: (discovery) => remember({ discovery }),
    saveResourceUrl: (resource) => remember({ resource }),
    codeVerifier: () => flow.verifier ?? "",
    saveCodeVerifier: (verifier) => remember({ verifier }),
    tokens: () => undefined,
    saveTokens: (tokens) => remember({ tokens }),
    redirectToAuthorization(page) {
      // The server chooses this address, and the system would hand another scheme to whichever program claims it.
      if (!/^https?:$/.test(page.protocol)) throw new Error(`its sign-in page is not a web address: ${page.protocol}`);
      remember({ scope: page.searchParams.get("scope") ?? undefined });
      show(page, accept);
    },
  };

  try {
    const options = authOptions(url, config, readAuth(url).challenge);
    await auth(provider, options).catch(async (error) => {
      flow.discovery = error instanceof IssuerMismatchError ? await discoverOwnIssuer(url) : undefined;
      if (!flow.discovery) throw error;
      await auth(provider, options);
    });
    const answer = await within(WAIT_MINUTES * 60_000, answered.promise);
    if (!answer) throw new Error(`nobody signed in within ${WAIT_MINUTES} minutes`);
    const authorizationCode = answer.get("code");
    if (!authorizationCode)
      throw new Error(`it was refused: ${answer.get("error_description") ?? answer.get("error")}`);
    await auth(provider, { ...options, authorizationCode, iss: answer.get("iss") ?? undefined });

    const { tokens, client, discovery, resource, scope } = flow;
    if (!tokens || !client || !discovery) throw new Error("the server gave no token");
    const { authorizationServerUrl: issuerUrl, authorizationServerMetadata: issuer } = discovery;
    const signIn = { ...tokenFields(tokens), scope: tokens.scope ?? scope, resource, client, issuerUrl, issuer };
    await updateAuth(url, async ({ challenge }) => ({ challenge, signIn }));
  } finally {
    callback.server.close();
  }
}

/** Forgets a server's tokens, and says whether there were any. */
export async function signOut(url: string): Promise<boolean> {
  const wasSignedIn = readAuth(url).signIn !== undefined;
  await updateAuth(url, async () => ({}));
  return wasSignedIn;
}

/**
 * Under the 2025-03-26 protocol a server is its own authorization server. Its metadata lies at its root, but may name
 * an issuer with a path, which the official client refuses. That is safe to accept while the issuer is on the server's
 * own origin, because the server then passes itself off as nobody else.
 */
async function discoverOwnIssuer(url: string): Promise<OAuthDiscoveryState | undefined> {
  const found = await discoverOAuthServerInfo(url, { fetchFn: oauthFetch, skipIssuerMetadataValidation: true });
  const issuer = attempt(() => new URL(found.authorizationServerMetadata?.issuer ?? ""));
  return !found.resourceMetadata && issuer?.origin === new URL(url).origin ? found : undefined;
}

/** Listens at the loopback address to which the browser returns after a sign-in. */
async function openCallback(config: OAuthConfig, accept: Accept): Promise<{ url: string; server: Server }> {
  const fixed = config.redirectUri ?? (config.callbackPort && `http://localhost:${config.callbackPort}/callback`);
  const server = createServer((request, response) => {
    const isAnswer = accept(request.url ?? "");
    response.writeHead(isAnswer ? 200 : 400, { "content-type": "text/plain", connection: "close" });
    if (isAnswer) response.end("You can close this tab and return to the terminal.\n");
    else response.end("This page does not belong to the sign-in that the terminal is waiting for.\n");
  });
  await once(server.listen(fixed ? Number(new URL(fixed).port) : 0, "127.0.0.1"), "listening").catch((error) => {
    throw new Error(`the browser's answer cannot be received: ${messageOf(error)}`);
  });
  const address = server.address();
  return { url: fixed || `http://127.0.0.1:${typeof address === "object" && address?.port}/callback`, server };
}
