import { expect, test } from "vitest";
import { failure } from "../../../src/contract/call.ts";
import { noteOf } from "../../../src/terminal/view/call-lines.ts";
import { RAN_IN_SANDBOX } from "../../../tools/built-in/shell/notes.ts";

test("the row of a failed check shows the command's error, and not the sandbox's remark to the model", () => {
  const result = failure(`Running\n[ERROR] expected 2, got 3\n\n${RAN_IN_SANDBOX}\nExit code 1.`);
  const { text } = noteOf({ tasks: [], progress: "Running", state: { status: "failed", result } });
  expect(text).toBe("[ERROR] expected 2, got 3 · Exit code 1.");
});
