import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { crc32 } from "node:zlib";
import { serve } from "./network.ts";
import { sandbox } from "./sandbox.ts";

const GUARD = fileURLToPath(new URL("../../fixtures/connect-loopback-only.cjs", import.meta.url));
const OFFLINE = {
  NODE_OPTIONS: `--require "${GUARD}"`,
  AWS_EC2_METADATA_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
};

const TEMPORARY_KEYS = `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>FROMSTS</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey><SessionToken>dummy</SessionToken>
<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;

/** One message of AWS's binary event stream. */
function frame(event) {
  const word = (number) => Buffer.from(number.toString(16).padStart(8, "0"), "hex");
  const header = ([name, value]) =>
    Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
  const headers = Buffer.concat(Object.entries({ ":message-type": "event", ":event-type": "chunk" }).map(header));
  const payload = Buffer.from(JSON.stringify({ bytes: Buffer.from(event).toString("base64") }));
  const prelude = Buffer.concat([word(16 + headers.length + payload.length), word(headers.length)]);
  const message = Buffer.concat([prelude, word(crc32(prelude)), headers, payload]);
  return Buffer.concat([message, word(crc32(message))]);
}

/** A sandbox whose scripted server also stands behind the paths of the three clouds and their token services. */
export async function cloudSandbox(script?, options = {}) {
  const box = await sandbox(script, { ...options, env: OFFLINE });
  const seen = [];
  const url = await serve(async (request, response) => {
    const [path, given] = [decodeURIComponent(request.url), await text(request)];
    if (path === "/google-token") {
      const token = { access_token: "from-google", expires_in: 3600 };
      return response.setHeader("content-type", "application/json").end(JSON.stringify(token));
    }
    if (path.startsWith("/sts")) return response.end(TEMPORARY_KEYS);
    seen.push({ path, headers: request.headers });
    const { anthropic_version: _, ...body } = JSON.parse(given);
    const model = body.model ?? /claude-[\w-]+/.exec(path)[0];
    const answer = await fetch(`${box.server.url}/v1/messages`, {
      method: "POST",
      headers: { "x-api-key": "dummy", "anthropic-version": "2023-06-01", "content-type": "application/json" },
      body: JSON.stringify({ ...body, model, stream: true }),
    });
    const stream = await answer.text();
    if (!answer.ok || !path.startsWith("/model/")) return response.writeHead(answer.status).end(stream);
    const frames = [...stream.matchAll(/^data: (.*)$/gm)].map(([, event]) => frame(event));
    response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" }).end(Buffer.concat(frames));
  });
  return { ...box, url, seen };
}
