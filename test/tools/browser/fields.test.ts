import { expect, test } from "vitest";
import { site } from "../../support/site.ts";
import { browser, browsing, go, withChromium } from "../../support/toolsets.ts";

withChromium("fields in Chromium", () => {
  test("a multi-select keeps earlier choices, takes a list, and says what is selected", async () => {
    const { url } = await site({
      "/": "<select multiple aria-label=Colours><option selected>Red<option>Green<option value=b>Blue</select>",
    });
    const { run, ref } = browsing();
    await run(go(url));
    const target = await ref("Colours");
    const values = ["Green", '["b", "red"]', "[]", "Red, Blue"];
    expect(await run(...values.map((value) => browser("form_input", { target, value })))).toEqual([
      expect.stringContaining('Selected now: ["Red","Green"]'),
      expect.stringContaining('Selected now: ["Red","Blue"]'),
      expect.stringContaining("Selected now: []"),
      expect.stringMatching(/^! There is no option.*give a JSON list/),
    ]);
  });

  test("read_page shows the text of editable boxes, and lists them as controls", async () => {
    const { url } = await site({
      "/": `<div contenteditable role=textbox aria-label=Body>first draft</div>
        <div contenteditable role=textbox aria-label=Rich>one <b>bold</b><div>two</div></div>
        <div contenteditable>plain box</div><div contenteditable aria-label=Empty></div>
        <div contenteditable title=Titled>titled box</div><p>Not editable</p>`,
    });
    const { run, ref } = browsing();
    const [, page, controls] = await run(
      go(url),
      browser("read_page"),
      browser("read_page", { filter: "interactive" }),
    );
    for (const text of ["first draft", "one bold two", "plain box", "titled box"]) expect(page).toContain(text);
    for (const text of ["first draft", "plain box", "Empty"]) expect(controls).toContain(text);
    expect(controls).not.toContain("Not editable");
    const set = browser("form_input", { target: await ref("Body"), value: "second draft" });
    expect((await run(set, browser("find", { query: "Body" })))[1]).toContain("second draft");
  });
});
