import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { refundProgram } from "../../fixtures/shop/shop.mjs";
import { collector } from "../support/collector.ts";
import { sandbox } from "../support/sandbox.ts";

const SERVER = fileURLToPath(new URL("../../fixtures/shop/server.mjs", import.meta.url));
const shop = (...args) => ({
  mcp: { shop: { command: process.execPath, args: [SERVER, ...args] } },
  startup_wait_s: 60,
});
const program = (code) => ({ calls: [call("run_program", { code })] });

test("JSON output, spans, the trace, the export and undo all know a program's calls", async () => {
  const code = `await tools.write_file({ path: "report.txt", content: "refunds" });\n${refundProgram("shop__")}`;
  const { posts, env } = await collector();
  const box = await sandbox([program(code)], {
    config: shop(),
    env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
  });
  const { stdout, stderr } = await box.run(["run", "go", "--yes", "--output", "json"]);
  expect(box.results()[0]).toMatch(/^{"refunded":39}\n\nCalls: 178 done/);
  const [first, ...others] = JSON.parse(stdout).tool_calls;
  expect(others.filter(({ parent, status }) => parent === first.id && status === "done")).toHaveLength(178);
  expect([stderr.match(/shop__refund_order/g).length, stderr.match(/get_shipment/g)]).toEqual([39, null]);

  const spans = posts.flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans);
  const { spanId } = spans.find(({ name }) => name === "execute_tool run_program");
  expect(spans.filter(({ parentSpanId }) => parentSpanId === spanId)).toHaveLength(178);

  expect((await box.run(["trace"])).stdout).toMatch(/run_program.*178 done\n.*write_file/);
  const exported = (await box.run(["sessions", "export"])).stdout;
  expect(exported).toMatch(/```js\nawait tools.write_file.*#### Call `shop__refund_order`: done/s);
  const undone = await box.run(["undo"]);
  expect([box.has("report.txt"), undone.stdout + undone.stderr]).toEqual([
    false,
    expect.stringContaining("refund_order"),
  ]);
});

test("after a crash, the model is told which of a program's actions possibly ran, and then which ran", async () => {
  const code = `for (let n = 0; n < 200; n++) await tools.write_file({ path: "f" + n, content: "x" });
    await tools.shell({ command: "kill -9 $PPID", access: "write" });`;
  const box = await sandbox([program(code)], { config: { programs: true } });
  await box.run(["run", "go", "--yes"]);
  const { stderr } = await box.run(["run", "--continue", "go on"]);
  expect(stderr.match(/Possibly run.*/g)).toEqual([expect.stringContaining("shell kill")]);
  const told = JSON.stringify(box.server.requests.at(-1).body.messages);
  expect(told).toMatch(
    /possibly ran.*shell .*kill -9.*Do not repeat them:.*f0.*more lines; read_file has all of it at/,
  );
});

test("of 150 tools, the request has only the names, and a task can find one and call it", async () => {
  const tasks = [{ title: "Coupon", prompt: "Archive the coupon.", access: "write" }];
  const box = await sandbox(
    [
      { calls: [call("delegate", { tasks })] },
      { calls: [call("find_tools", { query: "archive coupons" }), call("find_tools", { query: "get_shipment" })] },
      program('return tools.shop__archive_coupon({ id: "spring" })'),
    ],
    { config: shop("--tools", "150") },
  );
  expect(await box.run(["run", "go", "--yes", "--quiet"])).toMatchObject({ code: 0, stderr: "" });
  const [{ body }, , found, called] = box.server.requests;
  expect(body.tools.filter(({ name }) => name.startsWith("shop__"))).toEqual([]);
  expect(body.tools.find(({ name }) => name === "find_tools").description).toMatch(
    /shop \(150\): list_orders.*count_carrier$/,
  );
  expect(found.results[0].text).toMatch(/^{"name":"shop__archive_coupon".*input_schema.*These match too/s);
  expect(JSON.parse(found.results[1].text).name).toBe("shop__get_shipment");
  expect(called.results[0].text).toMatch(/^{"id":"spring"}/);
  expect(box.server.requests.at(-1).body.tools).toEqual(body.tools);
});
