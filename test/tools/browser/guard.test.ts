import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { latch, read } from "../../support/batch.ts";
import { sandbox, scratch } from "../../support/sandbox.ts";
import { redirect, site } from "../../support/site.ts";
import { browser, browsing, clickAt, go, withChromium } from "../../support/toolsets.ts";

const TEXT = browser("get_page_text");
const SKIPPED = "! Not executed: an earlier action in this turn failed.";
const CLICK = clickAt(15, 15);

const WAYS = {
  link: (to) => `<a href="${to}">Leave here</a>`,
  form: (to) => `<form method=post action="${to}"><button name=a value=1>Leave</button></form>`,
  script: (to) => `<button onclick="location = '${to}'">Leave</button>`,
  popup: (to) => `<button onclick="window.open('${to}')">Leave</button>`,
  "link to a new tab": (to) => `<a target=_blank href="${to}">Leave here</a>`,
  "link to a redirect": () => '<a href="/hop">Leave here</a>',
  "link in a frame": (to) =>
    `<body style="margin:0"><iframe srcdoc="<a target=_top href='${to}'>Leave here</a>"></iframe>`,
  "prefetched link": (to) =>
    `<a href="${to}">Leave here</a><script type=speculationrules>{"prefetch":[{"urls":["${to}"]}],"prerender":[{"urls":["${to}"]}]}</script>`,
};

withChromium("consent in the browser", () => {
  test("every way to a new origin asks before a request is sent, and a denial leaves the page in place", async () => {
    const [home, other] = [await site(), await site()];
    home.pages["/hop"] = redirect(`${other.url}/x`);
    const { run, results, asked } = browsing({
      permissions: { allow: [`browser(${home.url})`] },
      answer: () => "deny",
    });
    for (const [index, [way, page]] of Object.entries(WAYS).entries()) {
      home.pages["/"] = page(`${other.url}/x`);
      const [, clicked, after] = await run(go(home.url), CLICK, TEXT);
      expect(clicked, way).toContain(`! Stopped at ${other.url}: the user denied`);
      expect(clicked).toContain("The input itself had reached the page.");
      expect(after).toBe(SKIPPED);
      expect(asked().slice(index), way).toEqual([[expect.stringContaining(`Go to ${other.url}/x`)]]);
      const [{ content }] = await results([browser("list_tabs")]);
      expect(content[0].tabs, way).toMatchObject([{ url: `${home.url}/` }]);
    }
    const [, middle] = await run(go(home.url), browser("middle_click", CLICK.input));
    expect(middle).toContain("! Stopped at");
    expect(asked()[1][0]).toContain("sending a form: a=1");
    expect((await run(go(`${home.url}/hop`)))[0]).toContain("! Stopped at");
    expect(other.hits).toEqual([]);
  });

  test("an approved redirect goes on, and its origin does not ask again", async () => {
    const other = await site();
    const home = await site({ "/": redirect(`${other.url}/x`) });
    const { run, asked } = browsing({ answer: () => "approve" });
    expect((await run(go(home.url), TEXT))[1]).toBe("This is /x");
    await run(go(`${other.url}/y`), go(home.url), browser("screenshot"));
    expect(asked()).toEqual([[`Go to ${home.url}/`], [`The page leads to a new origin. Go to ${other.url}/x`]]);
  });

  test("a page that leaves by itself between calls is held until the next call can ask", async () => {
    const [cue, left] = [latch(), latch()];
    const other = await site();
    const home = await site({
      "/": `<script>fetch("/cue").then(() => { location = "${other.url}/late"; navigator.sendBeacon("/left") })</script>`,
      "/cue": (response) => cue.opened.then(() => response.end()),
      "/left": (response) => left.open(response.end()),
      "/refresh": `<meta http-equiv=refresh content="0;url=http://localhost:${new URL(other.url).port}/">`,
    });
    const { run, asked } = browsing({ answer: (_, index) => (index < 2 ? "approve" : "deny") });
    await run(go(home.url));
    cue.open();
    await left.opened;
    expect(other.hits).toEqual([]);
    await expect.poll(async () => (await run(TEXT))[0]).toBe("This is /late");
    expect(asked()).toHaveLength(2);

    await run(go(`${home.url}/refresh`));
    await expect.poll(async () => (await run(TEXT)) && asked().length).toBe(3);
    expect(other.paths()).toEqual(["/late"]);
  });

  test("one gate shows a batch's address, elements and text, and reading asks nothing", async () => {
    const { url } = await site({ "/": "<input aria-label=Name><button>Send</button>" });
    const { run, ref, asked, gates } = browsing({ answer: () => "approve" });
    await run(go(url), CLICK, browser("type", { text: "a\nb" }), TEXT);
    await run(browser("key", { text: "ctrl+a" }), browser("left_click", { target: await ref("Send") }), go("reload"));
    expect(asked()).toEqual([
      [`Go to ${url}/`, `On ${url}: Click (15, 15)`, `On ${url}: Type "a\\nb" into whatever has the focus`],
      [
        `On ${url}: Press ctrl+a in input "Name"`,
        `On ${url}: Click button "Send"`,
        `On ${url}: Reload the page, which may send its form again`,
      ],
    ]);
    expect(gates[0].map(({ rules }) => rules)).toEqual(Array(3).fill([`browser(${url})`]));
  });

  test("an action asks again when a redirect or a frame has put another origin in its way", async () => {
    const other = await site({ "/": "<button onclick=\"fetch('/clicked')\">Pay now</button>" });
    const home = await site({
      "/hop": redirect(other.url),
      "/": `<body style="margin:0"><iframe src="${other.url}"></iframe>`,
    });
    const permissions = { allow: [`browser(${home.url})`, `browser.navigate(${other.url})`] };
    const { run, asked, ref } = browsing({ permissions, answer: () => "deny" });
    await run(go(`${home.url}/hop`), CLICK);
    await run(go(home.url), CLICK);
    await run(browser("left_click", { target: await ref("Pay now") }));
    const shown = `On ${other.url}: Click button "Pay now"`;
    expect(asked()).toEqual([[`${shown} at (15, 15)`], [`${shown} at (15, 15)`], [shown]]);
    expect(other.paths()).not.toContain("/clicked");
  });

  test("a deny rule beats --yes, by a link too", async () => {
    const other = await site();
    const home = await site({ "/": WAYS.link(other.url) });
    const { run } = browsing({ permissions: { yes: true, deny: [`browser.navigate(${other.url})`] } });
    expect((await run(go(other.url)))[0]).toContain("denied by the user's rule");
    expect((await run(go(home.url), CLICK))[1]).toContain("denied by the user's rule");
    expect(other.hits).toEqual([]);
  });

  test("--read-only opens and reads pages, and acts on none", async () => {
    const { url } = await site();
    const [, text, clicked] = await browsing({ permissions: { yes: true, readOnly: true } }).run(go(url), TEXT, CLICK);
    expect(text).toBe("This is /");
    expect(clicked).toContain("read-only mode");
  });

  test("no page reaches a file or starts a mail program", async () => {
    const mailer = '#!/bin/sh\ntouch "$(dirname "$0")/started"\n';
    const folder = scratch({ "secret.txt": "the secret", "xdg-email": mailer, "xdg-open": mailer });
    const file = `file://${folder}/secret.txt`;
    const { url } = await site({
      "/hop": redirect(file),
      "/file": WAYS.link(file),
      "/mail": WAYS.link("mailto:a@example.com"),
    });
    const batches = [
      [go(file)],
      [go(`${url}/hop`)],
      [go(`${url}/file`), CLICK, TEXT],
      [go(`${url}/mail`), CLICK, TEXT],
    ];
    const box = await sandbox(
      batches.map((calls) => ({ calls })),
      { env: { PATH: `${folder}:${process.env.PATH}` } },
    );
    await box.run(["run", "--browser", "--yes", "go"]);
    expect(box.results(1)[0]).toContain("file: addresses are refused");
    expect(box.results(4)[1]).toMatch(/refused/);
    expect(JSON.stringify(box.server.requests.at(-1).body)).not.toContain("the secret");
    expect(existsSync(join(folder, "started"))).toBe(false);
  });

  test.each(["auto", "sequential", "parallel"])(
    "under %s, a failure skips the rest of the browser's calls",
    async (strategy) => {
      const { url, hits } = await site();
      const { run } = browsing({ strategy });
      for (const failing of [clickAt(9999, 0), browser("key", { text: "Nonsense" }), browser("javascript_exec")]) {
        const [failed, ...rest] = await run(failing, go(url), browser("screenshot"));
        expect(failed).toMatch(/^! /);
        expect(rest).toEqual([SKIPPED, SKIPPED]);
      }
      expect(hits).toEqual([]);
    },
  );

  test("a file is read while a page is still loading", async () => {
    const fileRead = latch();
    const { url } = await site({ "/": (response) => fileRead.opened.then(() => response.end("late")) });
    const { run, statusOf } = browsing({ files: { "a.txt": "a" } });
    const running = run(go(url), CLICK, TEXT, read("a.txt"));
    await expect.poll(() => statusOf("c3")).toBe("done");
    fileRead.open();
    expect((await running)[2]).toBe("late");
  });
});
