import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { OAuthConfig } from "../../../../src/config/server-schema.ts";
import { attempt } from "../../../../src/contract/attempt.ts";
import { messageOf } from "../../../../src/contract/errors.ts";

/** The loopback address to which the browser returns after a sign-in. */
export interface Callback {
  readonly url: string;
  /** A random value that the answer must repeat, so that no other page can complete the sign-in with its own code. */
  readonly state: string;
  readonly answer: Promise<URLSearchParams>;
  /** Takes the address that the browser was sent to, and says whether it answers this sign-in. */
  accept(address: string): boolean;
  close(): void;
}

export async function openCallback({ redirectUri, callbackPort }: OAuthConfig): Promise<Callback> {
  const fixed = redirectUri ?? (callbackPort && `http://localhost:${callbackPort}/callback`);
  const state = randomUUID();
  let resolveAnswer: (params: URLSearchParams) => void;
  const answer = new Promise<URLSearchParams>((resolve) => {
    resolveAnswer = resolve;
  });
  const accept = (address: string): boolean => {
    const params = attempt(() => new URL(address.trim(), "http://localhost").searchParams);
    if (params?.get("state") !== state) return false;
    resolveAnswer(params);
    return true;
  };
  const server = createServer((request, response) => {
    const isAnswer = accept(request.url ?? "");
    response.writeHead(isAnswer ? 200 : 400, { "content-type": "text/plain", connection: "close" });
    response.end(
      isAnswer
        ? "You can close this tab and return to the terminal.\n"
        : "This page does not belong to the sign-in that the terminal is waiting for.\n",
    );
  });
  await once(server.listen(fixed ? Number(new URL(fixed).port) : 0, "127.0.0.1"), "listening").catch((error) => {
    throw new Error(`the browser's answer cannot be received: ${messageOf(error)}`);
  });
  const address = server.address();
  const url = fixed || `http://127.0.0.1:${typeof address === "object" && address?.port}/callback`;
  return { url, state, answer, accept, close: () => void server.close() };
}
