import { createHash } from "node:crypto";
import { json, text } from "node:stream/consumers";
import { serve } from "./network.ts";

const TOOLS = ["read", "admin", "leak"].map((name) => ({ name, inputSchema: {}, annotations: { readOnlyHint: true } }));
const send = (response, status, body, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

/** An authorization server that approves at once. Each refresh token works once, and a second use ends the sign-in. */
export async function startIssuer() {
  const issuer = { url: "", tokens: new Map(), requests: [], grants: [], expiresIn: 3600, isDown: false, page: "" };
  const [codes, refreshTokens] = [new Map(), new Map()];
  const issue = (scope = "") => {
    const [access_token, refresh_token] = ["access", "refresh"].map((kind) => `${kind}-${issuer.grants.length}`);
    issuer.tokens.set(access_token, scope);
    refreshTokens.set(refresh_token, scope);
    return { access_token, refresh_token, token_type: "Bearer", expires_in: issuer.expiresIn };
  };
  const grant = (form, { authorization }) => {
    if (form.grant_type === "client_credentials")
      return authorization === `Basic ${btoa("ci:s3cret")}` && issue(form.scope);
    if (form.grant_type === "refresh_token") {
      const scope = issuer.defaultScope ? (form.scope ?? issuer.defaultScope) : refreshTokens.get(form.refresh_token);
      return refreshTokens.delete(form.refresh_token) && issue(scope);
    }
    const asked = codes.get(form.code);
    const challenge = createHash("sha256").update(form.code_verifier).digest("base64url");
    return asked?.code_challenge === challenge && issue(asked.scope);
  };
  issuer.url = await serve(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer.url);
    issuer.requests.push(request.headers);
    if (issuer.isDown) return send(response, 503, {});
    if (pathname === "/register") return send(response, 201, { ...(await json(request)), client_id: "client" });
    if (pathname === "/authorize") {
      const asked = Object.fromEntries(searchParams);
      codes.set(`code-${codes.size + 1}`, asked);
      return response
        .writeHead(302, { location: `${asked.redirect_uri}?code=code-${codes.size}&state=${asked.state}` })
        .end();
    }
    if (pathname === "/token") {
      const form = Object.fromEntries(new URLSearchParams(await text(request)));
      issuer.grants.push(form.grant_type);
      if (issuer.repeatsSecrets) {
        const secret = form.refresh_token ?? atob(request.headers.authorization.replace("Basic ", ""));
        return send(response, 400, { error: "invalid_request", error_description: `Not valid: ${secret}` });
      }
      if (issuer.refusesScope && form.scope) return send(response, 400, { error: "invalid_scope" });
      const tokens = grant(form, request.headers);
      return send(response, tokens ? 200 : 400, tokens || { error: "invalid_grant" });
    }
    send(response, 200, {
      issuer: issuer.name ?? issuer.url,
      authorization_endpoint: issuer.page || `${issuer.url}/authorize`,
      token_endpoint: `${issuer.url}/token`,
      registration_endpoint: `${issuer.url}/register`,
      response_types_supported: ["code"],
      code_challenge_methods_supported: ["S256"],
    });
  });
  return Object.assign(issuer, { endSignIns: () => [issuer.tokens, refreshTokens].map((it) => it.clear()) });
}

/** An MCP server on Streamable HTTP, or on the older SSE transport. With an issuer, it wants that issuer's tokens. */
export async function startRemote({ issuer, sse = false, instructions } = {}) {
  const remote = { url: "", requests: [], streams: [], sessions: new Set(), ran: [], expiry: 404 };
  const resultOf = ({ method, params }) => {
    if (method === "tools/list") return { tools: TOOLS };
    if (method === "tools/call") remote.ran.push(params.name);
    if (method === "tools/call") return { content: [{ type: "text", text: `ran ${params.name}` }] };
    const serverInfo = { name: "remote", version: "1" };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo, instructions };
  };
  const origin = await serve(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, origin);
    remote.requests.push(request.headers);
    if (pathname === "/about") return send(response, 200, { resource: origin, authorization_servers: [issuer.url] });
    if (pathname.includes(".well-known")) return send(response, 404, {});
    const message = request.method === "POST" ? await json(request) : undefined;
    const token = request.headers.authorization?.replace("Bearer ", "");
    const refuse = (status, why) =>
      send(response, status, {}, { "www-authenticate": `Bearer ${why}, resource_metadata="${origin}/about"` });
    if (issuer && !issuer.tokens.has(token)) return refuse(401, 'scope="read"');
    if (message?.params?.name === "leak") return send(response, 500, { error: `no such user: ${token}` });
    if (issuer && message?.params?.name === "admin" && !issuer.tokens.get(token).includes("admin"))
      return refuse(403, 'error="insufficient_scope", scope="admin"');
    if (sse && !message) {
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.write(`event: endpoint\ndata: /post?stream=${remote.streams.push(response) - 1}\n\n`);
    }
    if (!message || (sse && pathname !== "/post")) return response.writeHead(405).end();
    const session = request.headers["mcp-session-id"] ?? searchParams.get("stream") ?? `${remote.requests.length}`;
    if (message.method === "initialize") remote.sessions.add(session);
    if (!remote.sessions.has(session) || (remote.forgetsAtOnce && message.method === "tools/call"))
      return send(response, remote.expiry, { error: "No valid session ID" });
    const answer = message.id !== undefined && { jsonrpc: "2.0", id: message.id, result: resultOf(message) };
    if (answer && !sse) return send(response, 200, answer, { "mcp-session-id": session });
    if (answer) remote.streams[searchParams.get("stream")].write(`data: ${JSON.stringify(answer)}\n\n`);
    response.writeHead(202).end();
  });
  return Object.assign(remote, { url: `${origin}/mcp` });
}
