import { expect, test } from "vitest";
import { check, shell, times } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";

const shellSchema = (request) => request.body.tools.find(({ name }) => name === "shell").input_schema;

test("the schema requires access right after the command, and --disable-parallel leaves each out", async () => {
  const box = await sandbox();
  await box.run(["run", "go"]);
  await box.run(["run", "--disable-parallel", "go"]);
  expect(
    box.server.requests.map(shellSchema).map(({ properties, required }) => [Object.keys(properties), required]),
  ).toEqual([
    [
      ["command", "access", "each", "timeout_s", "background", "until"],
      ["command", "access"],
    ],
    [
      ["command", "access", "timeout_s", "background", "until"],
      ["command", "access"],
    ],
  ]);
});

test("the description of a user's tool says what overlaps, and its limits", async () => {
  const roll = {
    description: "Restarts.",
    input: { host: { type: "string" } },
    run: ["true"],
    writes: ["host:{host}"],
    each: "host",
    concurrency: 5,
    max_failures: 2,
  };
  const box = await sandbox([], { config: { tools: { roll } } });
  await box.run(["run", "go"]);
  expect(box.server.requests[0].body.tools.at(-1).description).toMatch(
    /^Restarts\.\nCalls that share host:\{host\} run in order.*5 at a time; after 2 failed.*one list run together/,
  );
});

test("the description of a tool with a fixed resource does not promise that its calls overlap", async () => {
  const adjust = { description: "Adjusts.", run: ["true"], writes: ["file:stock.json"] };
  const box = await sandbox([], { config: { tools: { adjust } } });
  await box.run(["run", "go"]);
  expect(box.server.requests[0].body.tools.at(-1).description).toBe(
    "Adjusts.\nIts calls run one at a time, and a failure skips the later ones.",
  );
});

test.runIf(process.platform === "linux").each([
  ["harmless", (n) => shell(`seq ${n} ${n} | cat`)],
  ["checks", (n) => check(`awk 'BEGIN { print ${n} }' | cat`)],
])("120 commands (%s) all run under ulimit -n 64", async (_, make) => {
  const box = await sandbox([{ calls: times(120, make) }]);
  expect((await box.bash("ulimit -n 64; agent run --yes --quiet go")).code).toBe(0);
  expect(box.results()).toEqual(times(120, (n) => `${n}\n`));
});

test.each(["/no/such/folder", "/dev/null"])("commands and long output work with TMPDIR=%s", async (TMPDIR) => {
  const box = await sandbox([{ calls: [shell("ls"), check("awk 1 a"), shell("seq 1 20000")] }], {
    files: { a: "A" },
    env: { TMPDIR },
  });
  await box.run(["run", "--yes", "--no-save", "go"]);
  expect(box.results()).toEqual(["a\n", "A\n", expect.stringContaining("read_file has all of it")]);
});
