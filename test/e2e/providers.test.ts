import { cpSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { chooseServer } from "../../src/agent/settings.ts";
import { cloudSandbox } from "../support/clouds.ts";
import { startProxy } from "../support/network.ts";
import { BIN, scratch } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

const shell = (command, access) => ({ name: "shell", input: { command, access } });
const AWS_KEYS = { AWS_ACCESS_KEY_ID: "DUMMYID", AWS_SECRET_ACCESS_KEY: "dummy-secret", AWS_REGION: "eu-west-1" };

/** The first-party key and address are set too, and neither may play a part. */
function expectOnlyCloud({ seen, server }) {
  expect(seen).toHaveLength(server.requests.length);
  for (const { headers } of seen) expect([headers.authorization, headers["x-api-key"]].join()).not.toMatch(/\bdummy\b/);
}

test("Bedrock gets signed requests, and no command gets the keys, even if the config passes them", async () => {
  const calls = [shell("sh -c env", "read"), shell("sh -c env", "write")];
  const config = { provider: "bedrock", sandbox: { env: ["AWS_*"] } };
  const box = await cloudSandbox([{ calls }, "한글"], { config });
  const env = { ...AWS_KEYS, ANTHROPIC_BEDROCK_BASE_URL: box.url };
  const { result, usage } = JSON.parse((await box.run(["run", "-y", "--output", "json", "go"], { env })).stdout);
  expect([result, usage.cost_usd > 0]).toEqual(["한글", true]);
  expect(box.seen[0].path).toBe("/model/global.anthropic.claude-opus-5/invoke-with-response-stream");
  expect(box.seen[0].headers.authorization).toMatch(/^AWS4-HMAC-SHA256 Credential=DUMMYID\/\d+\/eu-west-1\/bedrock/);
  for (const text of box.results()) {
    expect(text).toContain("AWS_REGION=eu-west-1");
    expect(text).not.toMatch(/DUMMYID|dummy-secret/);
  }
  expectOnlyCloud(box);
});

test("without Bedrock, an approved command keeps the AWS keys, but never Bedrock's own API key", async () => {
  const box = await cloudSandbox([{ calls: [shell("sh -c env", "write")] }]);
  await box.run(["run", "-y", "go"], { env: { ...AWS_KEYS, AWS_BEARER_TOKEN_BEDROCK: "bedrock-key" } });
  expect(box.results()[0]).toContain("dummy-secret");
  expect(box.results()[0]).not.toContain("bedrock-key");
});

test("Bedrock's temporary keys are fetched through the proxy too", async () => {
  const [box, proxy] = [await cloudSandbox(["hello"], { files: { token: "dummy" } }), await startProxy()];
  const env = {
    ...{ AWS_ROLE_ARN: "arn:aws:iam::1:role/test", AWS_WEB_IDENTITY_TOKEN_FILE: "token", AWS_REGION: "eu-west-1" },
    ...{ AWS_ENDPOINT_URL_STS: `${box.url}/sts`, HTTP_PROXY: proxy.host, HTTPS_PROXY: proxy.host },
  };
  const args = ["run", "-q", "--provider", "bedrock", "--base-url", box.url, "go"];
  expect((await box.run(args, { env })).stdout).toBe("hello\n");
  expect(box.seen[0].headers.authorization).toContain("Credential=FROMSTS");
  expect(proxy.seen[0]).toContain("/sts");
});

/** Runs a conversation on Vertex in which a script and read_file both go for the file of credentials. */
async function runOnVertex() {
  const file = "ci (1)/[g].json";
  const calls = [shell("sh look.sh", "read"), { name: "read_file", input: { path: file } }];
  const box = await cloudSandbox([{ calls }, "hello"]);
  const account = {
    ...{ type: "external_account", audience: "private-audience", subject_token_type: "jwt" },
    ...{
      token_url: `${box.url}/google-token`,
      credential_source: { file: join(scratch({ token: "dummy" }), "token") },
    },
  };
  box.write({ [file]: JSON.stringify(account), "ci (1)/notes.txt": "public notes", "look.sh": "cat ci*/*; env" });
  const env = { GOOGLE_APPLICATION_CREDENTIALS: file, GOOGLE_CLOUD_PROJECT: "p", CLOUD_ML_REGION: "global" };
  const args = ["run", "-qy", "--provider", "vertex", "--base-url", `${box.url}/v1`, "go"];
  expect((await box.run(args, { env })).stdout).toBe("hello\n");
  return box;
}

test("Vertex gets Google's token, and the tools get neither its variable nor its file", async () => {
  const box = await runOnVertex();
  expect(box.seen[0]).toMatchObject({
    path: "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5:streamRawPredict",
    headers: { authorization: "Bearer from-google" },
  });
  const [printed, read] = box.results();
  expect(printed).toContain("public notes");
  expect(printed).not.toContain("GOOGLE_APPLICATION_CREDENTIALS");
  expect(read).toMatch(/^Not executed: denied/);
  expectOnlyCloud(box);
});

withSandbox("Google's file of credentials", () => {
  test("is hidden from a sandboxed script, wherever it lies", async () => {
    const [printed] = (await runOnVertex()).results();
    expect(printed).toContain("public notes");
    expect(printed).not.toContain("private-audience");
  });
});

test.each([
  [{ ANTHROPIC_FOUNDRY_API_KEY: "azure-key", ANTHROPIC_FOUNDRY_RESOURCE: "unused" }, { "x-api-key": "azure-key" }],
  [{ ANTHROPIC_FOUNDRY_AUTH_TOKEN: "entra-token" }, { authorization: "Bearer entra-token" }],
])("Foundry takes %j as its credentials", async (credentials, headers) => {
  const box = await cloudSandbox(["hello"]);
  const env = { ...credentials, ANTHROPIC_FOUNDRY_BASE_URL: `${box.url}/anthropic/v1/messages` };
  expect((await box.run(["run", "-q", "--provider", "foundry", "go"], { env })).stdout).toBe("hello\n");
  expect(box.seen).toMatchObject([{ path: "/anthropic/v1/messages", headers }]);
  expectOnlyCloud(box);
});

test.each([
  ["run --provider bedrock --web go", {}, "--web needs both web search and web fetch, which Amazon Bedrock does not"],
  ["run --provider foundry --browser go", {}, "--browser needs the browser toolset, which Microsoft Foundry does not"],
  [
    "map --provider bedrock --batch-api --input rows.csv --out out.jsonl {a}",
    AWS_KEYS,
    "--batch-api needs the Message Batches API",
  ],
  ["run --provider bedrock go", {}, "Check AWS_BEARER_TOKEN_BEDROCK"],
  ["run --provider vertex go", {}, "Set CLOUD_ML_REGION"],
  ["run --provider vertex go", { CLOUD_ML_REGION: "global", GOOGLE_APPLICATION_CREDENTIALS: "gone" }, "gcloud auth"],
  ["run --provider foundry go", {}, "Set ANTHROPIC_FOUNDRY_API_KEY"],
])("%s is refused before any request", async (line, env, message) => {
  const box = await cloudSandbox([], { files: { "rows.csv": "a\n1\n" } });
  const { code, stderr } = await box.run([...line.split(" "), "--base-url", box.url], { env });
  expect(stderr).toContain(message);
  expect([code, box.seen]).toEqual([2, []]);
});

test("a provider's package is found beside a global install, never in the workspace, and named when it is missing", async () => {
  const [repository, prefix] = [dirname(dirname(BIN)), scratch()];
  const installed = join(prefix, "node_modules/parallel-agent");
  for (const name of ["bin", "dist", "package.json"])
    cpSync(join(repository, name), join(installed, name), { recursive: true });
  const box = await cloudSandbox(["hello"], {
    files: { "node_modules/@anthropic-ai/foundry-sdk/index.js": "process.exit(9)" },
  });
  const args = ["run", "-q", "--provider", "foundry", "--base-url", box.url, "go"];
  const how = {
    command: [process.execPath, join(installed, "bin/parallel-agent.js")],
    env: { ANTHROPIC_FOUNDRY_API_KEY: "k" },
  };
  expect(await box.run(args, how)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("`npm install -g @anthropic-ai/foundry-sdk`"),
  });
  symlinkSync(join(repository, "node_modules/@anthropic-ai"), join(prefix, "node_modules/@anthropic-ai"));
  expect((await box.run(args, how)).stdout).toBe("hello\n");
});

test("the address that the config has for one provider is not used for another", () => {
  const config = { base_url: "https://gateway.test" };
  expect(chooseServer({ provider: "foundry" }, config).baseUrl).toBeUndefined();
  expect(chooseServer({}, { ...config, provider: "foundry" }).baseUrl).toBe(config.base_url);
});
