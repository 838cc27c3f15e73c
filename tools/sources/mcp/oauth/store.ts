import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { OAuthTokens } from "@modelcontextprotocol/client";
import * as z from "zod";
import { attempt } from "../../../../src/contract/errors.ts";
import { digestOf } from "../../../../src/workspace/digest.ts";
import { writeWhole } from "../../../../src/workspace/files.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER, stateFolder } from "../../../../src/workspace/folders.ts";
import { tryMutex } from "../../../../src/workspace/lock.ts";

const VERSION = 1;
const LOCK_POLL_MS = 25;
const MAX_LOCK_WAIT_MS = 60_000;

const signIn = z.object({
  accessToken: z.string(),
  refreshToken: z.string().optional(),
  /** In milliseconds since 1970. */
  expiresAt: z.number().optional(),
  scope: z.string().optional(),
  resource: z.string().optional(),
  client: z.object({
    client_id: z.string(),
    client_secret: z.string().optional(),
    token_endpoint_auth_method: z.string().optional(),
  }),
  // The refresh token goes only to the server that issued it, whichever one the MCP server names later.
  issuerUrl: z.string(),
  issuer: z
    .object({
      issuer: z.string(),
      authorization_endpoint: z.string(),
      token_endpoint: z.string(),
      response_types_supported: z.array(z.string()),
      token_endpoint_auth_methods_supported: z.array(z.string()).optional(),
    })
    .optional(),
});
export type SignIn = z.output<typeof signIn>;

/** What the server has asked for when it refused a request. The next sign-in starts from it. */
const challenge = z.object({ scope: z.string().optional(), metadataUrl: z.string().optional() });
export type Challenge = z.output<typeof challenge>;

const record = z.object({ challenge: challenge.optional(), signIn: signIn.optional() });
const storedRecord = record.extend({ version: z.literal(VERSION), url: z.string() });
type AuthRecord = z.output<typeof record>;

/** What is stored for a server. Tokens belong to its URL, so another server of the same name never gets them. */
export function readAuth(url: string): AuthRecord {
  const stored = attempt(() => storedRecord.parse(JSON.parse(readFileSync(pathOf(url), "utf8"))));
  return stored?.url === url ? stored : {};
}

/** Changes a record under a lock that all processes share, because a refresh token may be good for one use only. */
export async function updateAuth(url: string, change: (now: AuthRecord) => Promise<AuthRecord>): Promise<AuthRecord> {
  const path = pathOf(url);
  const release = await lock(path);
  try {
    const before = readAuth(url);
    const after = await change(before);
    if (after === before) return before;
    mkdirSync(dirname(path), { recursive: true, mode: PRIVATE_FOLDER });
    const text = `${JSON.stringify({ ...after, version: VERSION, url })}\n`;
    if (after.signIn || after.challenge) await writeWhole(path, Buffer.from(text), PRIVATE_FILE);
    else rmSync(path, { force: true });
    return after;
  } finally {
    release();
  }
}

export function tokenFields(tokens: OAuthTokens): Pick<SignIn, "accessToken" | "refreshToken" | "expiresAt"> {
  const expiresAt = tokens.expires_in ? Date.now() + tokens.expires_in * 1000 : undefined;
  return { accessToken: tokens.access_token, refreshToken: tokens.refresh_token, expiresAt };
}

async function lock(path: string): Promise<() => void> {
  for (let waited = 0; waited < MAX_LOCK_WAIT_MS; waited += LOCK_POLL_MS) {
    const release = await tryMutex(path);
    if (release) return release;
    await sleep(LOCK_POLL_MS);
  }
  throw new Error("another agent has been renewing this sign-in for a minute, and may be suspended");
}

// Everything in the state folder is a secret to the model, and is hidden from sandboxed commands.
const pathOf = (url: string): string => join(stateFolder(), "mcp-auth", `${digestOf(url)}.json`);
