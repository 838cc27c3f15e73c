import { expect, onTestFinished, test } from "vitest";
import { toolParams } from "../../src/library/batch.ts";
import { createAgent, defineTool } from "../../src/library/index.ts";
import { cloudSandbox } from "../support/clouds.ts";

test("createAgent reaches a cloud with provider, and names the option that the cloud cannot serve", async () => {
  const box = await cloudSandbox(["hello"]);
  const options = { cwd: box.root, provider: "foundry", baseUrl: box.url, apiKey: "azure-key", model: "claude-opus-5" };
  await expect(createAgent({ ...options, browser: true })).rejects.toThrow(/^browser needs the browser toolset/);
  const agent = await createAgent(options);
  onTestFinished(() => agent.close());
  expect((await agent.run("hi")).result).toBe("hello");
  expect(box.seen[0].headers["x-api-key"]).toBe("azure-key");
});

test("toolParams sends a strict enum that allows null as an anyOf", () => {
  const input = { level: { type: ["string", "null"], enum: ["low", null] } };
  const [sent] = toolParams([defineTool({ name: "tune", description: "Tunes.", strict: true, input, run: () => "" })]);
  expect(sent.input_schema.properties.level).toEqual({ anyOf: [{ type: "string", enum: ["low"] }, { type: "null" }] });
});
