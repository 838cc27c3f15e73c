import { once } from "node:events";
import { readdirSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { credentialFilter } from "../../tools/process/own-credentials.ts";
import { programWith, startProgram } from "../../tools/process/run-program.ts";
import { ServerProcess } from "../../tools/process/server-process.ts";
import { scratch } from "../support/sandbox.ts";

afterEach(() => vi.unstubAllEnvs());

test("a credential that arrives in two pieces is removed from the output", () => {
  vi.stubEnv("ANTHROPIC_API_KEY", "dummy-key-0123456789");
  let output = "";
  const filter = credentialFilter({}, (bytes) => (output += bytes));
  for (const piece of ["<dummy-key-", "0123456789>"]) filter.add(Buffer.from(piece));
  expect(output).toBe("<[the agent's credential]>");
});

test("a server that ignores the end of its input and SIGTERM is killed", async () => {
  const server = new ServerProcess("sh", ["-c", "trap '' TERM; echo; sleep 20"], { cwd: scratch(), stdio: "pipe" });
  await once(server.child.stdout, "data");
  await server.stop();
  expect(await server.ended).toBe("it was killed by SIGKILL");
});

test.runIf(process.platform === "linux")("a program that cannot start leaves no pipe open", async () => {
  const root = scratch();
  const start = () => startProgram(programWith("./missing", [], root), { root, onOutput() {} });
  const openCount = () => readdirSync("/proc/self/fd").length;
  await expect(start()).rejects.toThrow("could not be started");
  const before = openCount();
  await expect(start()).rejects.toThrow("could not be started");
  // Both ends of a spare pipe have been used and closed.
  await expect.poll(openCount).toBeLessThanOrEqual(before - 2);
});
