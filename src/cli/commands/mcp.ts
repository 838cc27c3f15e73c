import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { childEnvironment } from "../../../tools/process/environment.ts";
import { addressOf, oauthOf } from "../../../tools/sources/mcp/endpoint.ts";
import { type ShowPage, signIn, signOut } from "../../../tools/sources/mcp/oauth/sign-in.ts";
import { McpServer } from "../../../tools/sources/mcp/server.ts";
import type { Resolved } from "../../config/config.ts";
import { loadConfig } from "../../config/load.ts";
import { didYouMean } from "../../config/near-miss.ts";
import type { ServerConfig } from "../../config/server-schema.ts";
import { withoutValues } from "../../config/variables.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { rootOf } from "../../workspace/project.ts";
import { EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { checkIsPerson, printWarning, report } from "../support/output.ts";
import { unreadConfigHint } from "../support/unread-config.ts";

type ServerStatus = { readonly name: string } & (
  | { readonly status: "up"; readonly tools: number }
  | { readonly status: "failed"; readonly error: string }
  | { readonly status: "disabled" }
);

export async function list(flags: Flags): Promise<void> {
  const { servers, hint } = await serversOf(flags);
  const statuses = await Promise.all([...servers].map(([name, spec]) => statusOf(name, spec)));
  if (statuses.some(({ status }) => status === "failed")) process.exitCode = EXIT.failure;
  const none = hint ? `No MCP server is loaded.${hint}` : "No MCP server is configured.";
  report(flags, statuses, () => statuses.map(describe).join("\n") || visibleLine(none));
}

export async function login(name: string, flags: Flags): Promise<void> {
  // Otherwise the model could sign in to an account of its own choosing, or use a browser that is signed in already.
  checkIsPerson("sign in");
  const { spec, url } = await remoteServer(name, flags);
  const oauth = oauthOf(spec);
  if (!oauth) throw new UsageError(`${name} has an Authorization header or oauth: false, so it uses no sign-in.`);
  if (oauth.grantType === "client_credentials")
    throw new UsageError(`${name} needs no login, because it signs in with the client credentials in its config.`);
  // The server's refusal is stored, and tells the sign-in where to go and which scopes to ask for.
  const before = await statusOf(name, spec);
  await signIn(url, oauth, showPage).catch((error) => {
    const why = withoutValues(messageOf(error), JSON.stringify(spec)).replace(/\s+/g, " ").slice(0, 400);
    const hint = before.status === "up" ? "\nThe server works as it is, and may need no sign-in." : "";
    throw new Error(`Signing in to ${name} failed: ${why}${hint}`);
  });
  const after = await statusOf(name, spec);
  if (after.status === "failed") process.exitCode = EXIT.failure;
  report(flags, after, () => `Signed in. ${describe(after)}`);
}

export async function logout(name: string, flags: Flags): Promise<void> {
  const wasSignedIn = await signOut((await remoteServer(name, flags)).url);
  report(flags, { name, was_signed_in: wasSignedIn }, () =>
    visibleLine(wasSignedIn ? `Signed out of ${name}.` : `You were not signed in to ${name}.`),
  );
}

async function serversOf(flags: Flags): Promise<{ servers: Map<string, Resolved<ServerConfig>>; hint: string }> {
  const [root, project] = [rootOf(flags.cwd), flags.project ?? true];
  const config = await loadConfig({ root, project, warn: printWarning });
  return { servers: new Map(Object.entries(config.mcp ?? {})), hint: unreadConfigHint(root, config, project) };
}

async function remoteServer(name: string, flags: Flags): Promise<{ spec: Resolved<ServerConfig>; url: string }> {
  const { servers, hint } = await serversOf(flags);
  const spec = servers.get(name);
  if (!spec)
    throw new UsageError(`There is no MCP server named ${name}.${didYouMean(name, [...servers.keys()])}${hint}`);
  if (!spec.url) throw new UsageError(`${name} has no url. A server on stdio takes its credentials from env.`);
  return { spec, url: addressOf(spec.url) };
}

async function statusOf(name: string, spec: Resolved<ServerConfig>): Promise<ServerStatus> {
  if (spec.disabled) return { name, status: "disabled" };
  const warnings: string[] = [];
  const server = new McpServer(name, spec, { warn: (text) => warnings.push(text), changed() {} });
  await server.started;
  await server.close();
  const error = server.failure;
  for (const warning of warnings) if (warning !== error) printWarning(warning);
  return error ? { name, status: "failed", error } : { name, status: "up", tools: server.tools.length };
}

function describe(server: ServerStatus): string {
  if (server.status === "failed") return visibleLine(server.error);
  const state = server.status === "up" ? `up, with ${formatCount(server.tools, "tool")}` : "disabled";
  return visibleLine(`The MCP server ${server.name} is ${state}.`);
}

/** Over SSH the browser runs on another machine and cannot reach our callback, so its last address can be pasted. */
const showPage: ShowPage = (page, accept) => {
  printWarning("To sign in, open this address:");
  printWarning(page.href);
  printWarning("If the browser ends on a page that does not load, paste that page's address here.");
  createInterface({ input: process.stdin }).on("line", (line) => {
    if (line.trim() && !accept(line))
      printWarning(
        "That address does not belong to this sign-in. Paste the whole address of the page that did not load.",
      );
  });
  const browser =
    process.env.BROWSER || (process.stderr.isTTY && (process.platform === "darwin" ? "open" : "xdg-open"));
  if (!browser) return;
  const child = spawn(browser, [page.href], { stdio: "ignore", detached: true, env: childEnvironment() });
  // The address is on the screen, so a browser that cannot start is no failure.
  child.on("error", () => {}).unref();
};
