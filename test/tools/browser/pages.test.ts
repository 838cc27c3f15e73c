import { imageSize } from "image-size";
import { expect, test } from "vitest";
import { latch } from "../../support/batch.ts";
import { site } from "../../support/site.ts";
import { browser, browsing, clickAt, go, point, refIn, withChromium } from "../../support/toolsets.ts";

const click = (target) => browser("left_click", { target });
const set = (target, value) => browser("form_input", { target, value });
const TEXT = browser("get_page_text");
const stateOf = (result) => result.content.find(({ type }) => type === "browser_state");

withChromium("pages in Chromium", () => {
  test("read_page shows the viewport, says what it left out, and hides a password", async () => {
    const { url } = await site({
      "/a/": `<h1>Shop</h1><a href="../cart">Cart</a>
        <table><tr><td><input type=password aria-label=PIN value=hunter2></td><td>beside</td></tr></table>
        <iframe srcdoc="<button>Framed</button>"></iframe><button style="display:block;margin-top:2000px">Far</button>`,
    });
    const { run } = browsing();
    const read = (input) => browser("read_page", input);
    const [, seen, controls, all, shallow, text] = await run(
      ...[go(`${url}/a/`), read(), read({ filter: "interactive" }), read({ filter: "all" }), read({ depth: 1 }), TEXT],
    );
    expect(seen).toMatch(/heading "Shop" \[ref_\d+] level=1/);
    expect(seen).toContain(`href=${url}/cart`);
    expect(seen).toContain('button "Framed"');
    expect(seen).toContain("1 more outside the viewport");
    expect(controls).not.toContain("Shop");
    expect(all).not.toContain("hunter2");
    expect(shallow).toContain("lie deeper");
    expect(text).toMatch(/Shop.*In a frame.*Framed/s);
    expect(refIn(all, "Cart")).toEqual(refIn(seen, "Cart"));

    const [, scrolled, part] = await run(
      ...[browser("scroll_to", { target: refIn(all, "Far") }), read(), read({ ref: refIn(all, "iframe").ref })],
    );
    expect(scrolled).toContain('button "Far"');
    expect(scrolled).not.toContain("Shop");
    expect(part).toMatch(/^iframe.*\n {2}button "Framed" \S+$/);
  });

  test("find ranks by words and roles, in English and in Korean", async () => {
    const { url } = await site({
      "/": `<p>Add things to your cart here</p><button>Add to cart</button><a href=/x>Cart</a>
        <input type=search><label>이름 <input></label><button>주문하기</button>`,
    });
    const queries = ["the add to cart button", "search bar", "이름을 넣는 칸", "주문 버튼", "giraffe"];
    const [, ...found] = await browsing().run(go(url), ...queries.map((query) => browser("find", { query })));
    expect(found.map((text) => text.split(/ \[|\./)[0])).toEqual([
      'button "Add to cart"',
      "searchbox",
      'textbox "이름"',
      'button "주문하기"',
      "No element matches",
    ]);
  });

  test("a reference dies with its page, and what cannot be done says why", async () => {
    const { url, paths } = await site({
      "/": "<a href=/next>Go</a><button disabled>Off</button><select aria-label=Size><option>S<option>L</select>",
    });
    const { run, ref } = browsing();
    await run(go(url));
    const [link, off, size] = [await ref("Go"), await ref("Off"), await ref("Size")];
    expect(await run(click(off))).toEqual(["! That element is disabled."]);
    expect(await run(set(size, "XL"))).toEqual(['! There is no option "XL". The options: "S", "L".']);
    expect(await run(clickAt(5000, 1))).toEqual(["! (5000, 1) is outside the screenshot, which is 1280x800."]);
    expect((await run(browser("screenshot", { tab_id: "tab_9" })))[0]).toContain("Open tabs: tab_1");
    await run(go("reload"));
    expect((await run(click(link)))[0]).toContain("is stale");
    await ref("Go");
    expect((await run(click(link)))[0]).toContain("is stale");
    expect(paths()).not.toContain("/next");
  });

  test("a field takes the value that was meant, or keeps its own and says why", async () => {
    const { url, paths } = await site({
      "/": `<form><select name=m aria-label=Month><option value=0>1<option value=1>2<option value=2 disabled>3</select>
        <input name=d type=date aria-label=Day value=2026-01-02><input name=n aria-label=Nick maxlength=3>
        <input name=c type=checkbox aria-label=Agree onclick="return false"><button>Send</button></form>`,
    });
    const { run, ref } = browsing();
    await run(go(url));
    const said = [];
    const values = [
      ["Month", "2"],
      ["Month", "3"],
      ["Day", "12/31/2026"],
      ["Nick", "long"],
      ["Agree", true],
    ];
    for (const [name, value] of values) said.push(...(await run(set(await ref(name), value))));
    expect(said).toEqual(
      [/^Set/, /is disabled/, /such as 2026-12-31/, /3 characters/, /did not let/].map((it) =>
        expect.stringMatching(it),
      ),
    );
    await run(click(await ref("Send")));
    expect(paths()).toContain("/?m=1&d=2026-01-02&n=");
  });

  test("a page's text includes its components and text areas", async () => {
    const { url } = await site({
      "/": `<x-bill><template shadowrootmode=open><style>p{color:red}</style><p>Total: 42</p></template></x-bill>
        <textarea>a\n  b</textarea><textarea hidden>unseen</textarea>`,
    });
    const [, text] = await browsing().run(go(url), TEXT);
    expect(text.trim()).toBe("(In <x-bill>)\nTotal: 42\n\n(In a text area)\na\n  b");
  });

  test("every kind of click, key and drag reaches the page", async () => {
    const { url } = await site({
      "/": `<body style="height:3000px;user-select:none"><textarea style="position:fixed;left:0;top:0"></textarea>
        <pre style="position:fixed;left:600px"></pre><script>
        const log = (text) => document.querySelector("pre").append(text + "\\n");
        for (const type of ["mouseup", "dblclick"]) addEventListener(type, (e) => log([type, e.button, e.detail, e.shiftKey, e.clientX].join(" ")));
        addEventListener("keyup", (e) => e.key === "Escape" && log(JSON.stringify(e.target.value) + " at " + scrollY));
        </script>`,
    });
    const at = (name, x, more) => browser(name, { target: point(x, 400), ...more });
    const key = (text, repeat) => browser("key", { text, repeat });
    const results = await browsing().run(
      go(url),
      ...[at("left_click", 1, { modifiers: "Shift" }), at("middle_click", 2), at("double_click", 30)],
      ...[
        at("triple_click", 40),
        at("hover", 5),
        at("mouse_move", 6),
        at("left_mouse_down", 7),
        at("left_mouse_up", 80),
      ],
      ...[at("left_click_drag", 90, { from: point(9, 300) }), at("scroll", 9, { scroll_direction: "down" })],
      ...[clickAt(9, 9), browser("type", { text: "old" }), key("cmd+A"), browser("type", { text: "한글\r\nxyz" })],
      ...[key("backspace", 2), key("shift+a plus"), browser("hold_key", { text: "Escape", duration: 0 })],
      ...[at("right_click", 11), browser("wait", { duration: 0 }), TEXT],
    );
    expect(results.filter((text) => text.startsWith("!"))).toEqual([]);
    const lines = ["mouseup 0 1 true 1", "mouseup 1 1 false 2", "dblclick 0 2 false 30", "mouseup 0 3 false 40"];
    lines.push("mouseup 0 1 false 80", "mouseup 0 1 false 90", '"한글\\nxA+" at 300', "mouseup 2 1 false 11");
    expect(results.at(-1).split("\n")).toEqual(expect.arrayContaining(lines));
  });

  test("a zoom fills the screenshot's size and leaves the page as it was", async () => {
    const { url } = await site({ "/": '<body onclick="this.innerText = [innerWidth, innerHeight]">Click' });
    const { results, run } = browsing();
    const shot = browser("screenshot");
    const [, ...images] = await results([go(url), shot, browser("zoom", { region: [0, 0, 320, 100] }), shot]);
    const sizes = images.map(({ content }) => imageSize(Buffer.from(content[0].source.data, "base64")));
    expect(sizes.map(({ width, height }) => `${width}x${height}`)).toEqual(["1280x800", "1280x400", "1280x800"]);
    expect((await run(clickAt(12, 12), TEXT))[1]).toBe("1280,800");
  });

  test("tabs open, switch and close, and the history goes both ways", async () => {
    const { url } = await site({ "/": "<a href=/popup target=_blank>Open</a>" });
    const { results, run } = browsing();
    const [, popup, , opened, , closed] = await results([
      ...[go(url), clickAt(12, 12), browser("switch_tab", { tab_id: "tab_2" }), browser("new_tab")],
      ...[browser("list_tabs"), browser("close_tab", { tab_id: "tab_3" })],
    ]);
    expect(stateOf(popup)).toMatchObject({
      tabs: [{ active: true }, { title: "/popup", active: false }],
      state_changes: [{ type: "tab_opened", tab_id: "tab_2" }],
    });
    expect(opened.content).toMatchObject([{ tabs: [{}, {}, { tab_id: "tab_3", active: true }] }]);
    expect(stateOf(closed).tabs).toMatchObject([{ active: false }, { tab_id: "tab_2", active: true }]);
    expect((await run(go(`${url}/b`), go("back"), go("forward"), go("forward"))).slice(1)).toEqual([
      `Navigated to ${url}/popup — /popup (HTTP 200)`,
      `Navigated to ${url}/b — /b (HTTP 200)`,
      "! There is no page to go forward to.",
    ]);
    const closing = ["tab_1", "tab_2"].map((tab_id) => browser("close_tab", { tab_id }));
    expect((await run(...closing, go(`${url}/c`), TEXT)).at(-1)).toBe("This is /c");
  });

  test("a dialog never hangs, and a confirmation gets OK only when the call is repeated", async () => {
    const { url, paths } = await site({
      "/": `<button onclick="alert('Hello'); if (confirm('Delete it?')) location = '/deleted'">Delete</button>
        <script>onbeforeunload = (event) => event.preventDefault()</script>`,
    });
    const { run, asked } = browsing({ answer: () => "approve" });
    const [, first, after] = await run(go(url), clickAt(15, 15), TEXT);
    expect(first).toMatch(/^! An alert dialog "Hello".*"Delete it\?" was dismissed.*send the same call again/s);
    expect(after).toContain("Not executed");
    expect(paths()).toEqual(["/"]);
    expect((await run(clickAt(15, 15), TEXT))[1]).toBe("This is /deleted");
    expect(asked().at(-1)).toEqual([`On ${url}: Click button "Delete" at (15, 15), and answer OK to "Delete it?"`]);
  });

  test("a download is reported and not saved, and a failed page leaves the tab usable", async () => {
    const { url } = await site({
      "/": "<a href=/file>Get</a>",
      "/file": (response) => response.writeHead(200, { "content-disposition": "attachment; filename=a.txt" }).end("a"),
      "/broken": (response) => response.destroy(),
    });
    const { results, run } = browsing();
    const later = (await results([go(url), clickAt(12, 12), TEXT])).flatMap((it) => stateOf(it).state_changes ?? []);
    expect(later).toMatchObject([{ type: "download_failed", url: `${url}/file` }]);
    expect(await run(go(`${url}/file`))).toEqual(["! That address is a download, and this browser saves none."]);
    expect((await run(go(`${url}/broken`)))[0]).toMatch(/^! net::ERR_/);
    expect((await run(go(`${url}/fine`), TEXT))[1]).toBe("This is /fine");
  });

  test("an interrupt ends a call whose page never arrives", async () => {
    const arrived = latch();
    const { url } = await site({ "/never": () => arrived.open() });
    const { run, interrupt } = browsing();
    const running = run(go(`${url}/never`), TEXT);
    await arrived.opened;
    interrupt();
    expect(await running).toEqual([expect.stringContaining("Interrupted"), expect.stringContaining("Not executed")]);
  });
});
