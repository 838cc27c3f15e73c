import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { resumeSession } from "../../src/session/session.ts";
import { storedAs } from "../../src/session/store.ts";
import { linesOf } from "../../src/workspace/file-chunks.ts";
import { scratch } from "../support/sandbox.ts";

const loaded = vi.hoisted(() => ({ zod: false }));
vi.mock("zod", (original) => {
  loaded.zod = true;
  return original();
});
vi.mock("../../src/workspace/file-chunks.ts", { spy: true });

afterEach(() => vi.unstubAllEnvs());

test("the commands that only read journals start without zod", async () => {
  await import("../../src/cli/commands/sessions.ts");
  await import("../../src/cli/commands/changes.ts");
  expect(loaded.zod).toBe(false);
});

test("a journal that a crash left with open calls is read only once", () => {
  vi.stubEnv("XDG_STATE_HOME", scratch({}));
  const stored = storedAs("crashed");
  const lines = readFileSync(new URL("../../fixtures/journals/v2.jsonl", import.meta.url), "utf8").split(/(?<=\n)/);
  mkdirSync(stored.folder, { recursive: true });
  writeFileSync(stored.journal, lines.slice(0, lines.findIndex((line) => line.includes('"intent"')) + 1).join(""));
  const notices = [];
  resumeSession(stored, "/tmp/example-project", ({ text }) => notices.push(text)).close();
  expect(notices).toEqual([expect.stringContaining("Possibly run")]);
  expect(linesOf).toHaveBeenCalledOnce();
});
