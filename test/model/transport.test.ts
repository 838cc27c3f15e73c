import { expect, onTestFinished, test, vi } from "vitest";
import { inSampleProject } from "../../src/features/demo/demo.ts";
import { read } from "../support/batch.ts";
import { overTls, serve, startProxy } from "../support/network.ts";
import { sandbox } from "../support/sandbox.ts";

test("over https, a certificate is verified, and a later request reuses a connection", async () => {
  const box = await sandbox([...Array(4).fill({ calls: [read("a")] }), "한글"]);
  const front = await overTls(box.server.url);
  const args = ["run", "-q", "--base-url", front.url, "go"];
  expect((await box.run(args, { env: { NODE_EXTRA_CA_CERTS: front.cert } })).stdout).toBe("한글\n");
  expect(front.connections).toBeLessThanOrEqual(2);

  const { code, stderr } = await box.run(args.toSpliced(1, 1));
  expect([code, box.server.requests.length]).toEqual([1, 5]);
  expect(stderr).toMatch(/SELF_SIGNED.*NODE_EXTRA_CA_CERTS/);
  expect(stderr).not.toMatch(/retry|again/i);
});

test("the API is reached through HTTPS_PROXY, at a base URL that ends in /v1, with the key in x-api-key", async () => {
  const [box, proxy] = [await sandbox(["hello"]), await startProxy({ login: "me:secret" })];
  const { url, cert } = await overTls(box.server.url);
  const env = {
    ...{ HTTPS_PROXY: `http://me:secret@${proxy.host}`, NODE_EXTRA_CA_CERTS: cert, ANTHROPIC_BASE_URL: `${url}/v1/` },
    ...{ ANTHROPIC_API_KEY: "", ANTHROPIC_CUSTOM_HEADERS: "x-api-key: dummy\nanthropic-version: 2023-06-01" },
  };
  expect(await box.run(["run", "-q", "go"], { env })).toMatchObject({ stdout: "hello\n", stderr: "" });
  expect(proxy.seen).toEqual([`CONNECT ${new URL(url).host}`]);
  const { headers } = box.server.requests[0];
  expect(headers).toMatchObject({ "x-api-key": "dummy", "anthropic-version": "2023-06-01" });
  expect([headers.authorization, headers["proxy-authorization"]]).toEqual([undefined, undefined]);
});

test("a redirect is not followed, so the key goes to no other host", async () => {
  const box = await sandbox();
  const moved = await serve((_, response) =>
    response.writeHead(307, { location: `${box.server.url}/v1/messages` }).end(),
  );
  expect((await box.run(["run", "--base-url", moved, "go"])).stderr).toContain("give --base-url the final address");
  expect(box.server.requests).toEqual([]);
});

test("the demo reaches its own server without the user's proxy", async () => {
  const proxy = await startProxy();
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv("http_proxy", proxy.host);
  expect(await inSampleProject(["hello"], {}, (agent) => agent.send("hi"))).toMatchObject({ text: "hello" });
  expect(proxy.seen).toEqual([]);
});
