import { describe, expect, test } from "vitest";
import { failure } from "../../../src/contract/call.ts";
import { sharedPrefix } from "../../../src/terminal/input/completion.ts";
import { statusLines } from "../../../src/terminal/print/status.ts";
import { clipMiddle, plainTextLines } from "../../../src/terminal/text/layout.ts";
import { span, widthOf } from "../../../src/terminal/text/line.ts";
import { textEnd, textStart } from "../../../src/terminal/text/visible.ts";
import { activityLines } from "../../../src/terminal/view/conversation-lines.ts";
import { ConversationView } from "../../../src/terminal/view/conversation-view.ts";
import { noteOf } from "../../../src/terminal/view/outcome-lines.ts";
import { headline } from "../../../src/terminal/view/question-lines.ts";
import { plainText } from "../../support/lines.ts";

describe.each(["😀", "👨‍👩‍👧‍👦", "🇰🇷", "👍🏽", "한".normalize("NFD")])("a run of %s", (character) => {
  const run = character.repeat(500);
  /** The padding moves the cut through every place in the character. */
  const texts = Array.from({ length: character.length }, (_, count) => "x".repeat(count) + run + "x".repeat(count));
  const expectWhole = (shown) => {
    expect(shown).toContain(character);
    expect(shown.replaceAll(character, "")).toMatch(/^[\n -~…┆]*$/);
  };

  test("is cut between characters at either end, and keeps as many as fit", () => {
    for (let length = 0; length < 30; length++) {
      const whole = character.repeat(Math.floor(length / character.length));
      expect([textStart(run, length), textEnd(run, length)]).toEqual([whole, whole]);
    }
  });

  test("stays whole in a call's row, its note and its line at the gate", () => {
    for (const text of texts) {
      const failed = { status: "failed", result: failure(text) };
      expectWhole(noteOf({ tasks: [], state: { status: "running" }, progress: text }).text);
      expectWhole(noteOf({ call: {}, tasks: [], state: { ...failed } }).text);
      expectWhole(noteOf({ call: {}, tasks: [], state: failed, progress: "ran" }).text);
      expectWhole(plainText(headline({ call: { name: "shell", summary: text }, preview: { kind: "text" } }, "/")));
      const clipped = clipMiddle(span(text), 40).text;
      expectWhole(clipped);
      expect(widthOf(clipped)).toBeLessThanOrEqual(40);
    }
  });

  test("stays whole in streaming thoughts and in the headless status", () => {
    for (const text of texts) {
      const conversation = Object.assign(new ConversationView(), { thinking: text });
      const lines = activityLines(conversation, { width: 41, height: 20 }, { at: 0, renderText: plainTextLines });
      expectWhole(lines.map(plainText).join("\n"));
      const written = [];
      const listen = statusLines((line) => written.push(line));
      listen({ type: "call", call: { id: "a", name: "shell", summary: text } }, 0);
      listen({ type: "call_state", id: "a", state: { status: "failed", ms: 1, result: failure(text) } }, 0);
      expectWhole(written.join(""));
    }
  });
});

test("completion does not add half of an emoji that two names share", () => {
  expect(sharedPrefix([{ text: "a🇰🇷.txt" }, { text: "a🇰🇿.txt" }])).toBe("a");
});
