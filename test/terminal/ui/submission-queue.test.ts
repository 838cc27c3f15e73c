import { expect, test } from "vitest";
import { SubmissionQueue } from "../../../src/terminal/ui/submission-queue.ts";
import { emulatedDisplay } from "../../support/display.ts";

test.each([
  [2000, 0],
  [15_000, 1],
])("a turn of %i ms rings the bell %i times", async (ms, expected) => {
  const { display, emulator, wait } = emulatedDisplay();
  let rings = 0;
  emulator.onBell(() => rings++);
  const send = () => new Promise((resolve) => setTimeout(resolve, ms, { status: "finished" }));
  new SubmissionQueue({ send, unqueue: () => [] }, display, () => {}).enter({ text: "go" });
  await wait(30_000);
  expect(rings).toBe(expected);
});
