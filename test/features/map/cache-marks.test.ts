import { expect, test } from "vitest";
import { withCacheMarks } from "../../../src/features/map/row.ts";
import { newDateNote } from "../../../src/loop/notes.ts";

test("a row that starts after midnight, behind a note of the new date, still marks the template's opening", () => {
  const content = [newDateNote("Friday 2026-03-13"), "Shared rules", "Row 7"].map((text) => ({ type: "text", text }));
  const { messages } = withCacheMarks(
    { messages: [{ role: "user", content }] },
    { template: { opening: "Shared rules" } },
  );
  expect(messages[0].content.filter((block) => block.cache_control).map(({ text }) => text)).toEqual(["Shared rules"]);
});
