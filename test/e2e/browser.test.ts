import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { latch } from "../support/batch.ts";
import { sandbox, scratch } from "../support/sandbox.ts";
import { redirect, site } from "../support/site.ts";
import { browser, go, refIn, withChromium } from "../support/toolsets.ts";

const FORM = `<title>Order</title><form method=post action=/order>
  <label>이름 <input name=name></label><label>Note <textarea name=note></textarea></label>
  <label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
  <label>Count <input type=number name=count></label><label><input type=checkbox name=gift> Gift</label>
  <button>Send</button></form>`;

const processesUsing = (folder) =>
  execFileSync("ps", ["-axww", "-o", "args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(folder));

test("without a browser, --browser says what to install before any request", async () => {
  const box = await sandbox([], { config: { browser: { executable: "/no/such/chrome" } } });
  const { code, stderr } = await box.run(["run", "--browser", "hi"]);
  expect([code, box.server.requests]).toEqual([2, []]);
  expect(stderr).toMatch(/\/no\/such\/chrome.*apt install chromium/);
});

test("Playwright is loaded only by a call to the browser", async () => {
  const folder = scratch({
    chrome: "#!/bin/sh\nexit 1\n",
    "spy.cjs": `process.on("exit", () => console.error("playwright:", /playwright/.test(Object.keys(require.cache))))`,
  });
  const box = await sandbox(["done", "done", { calls: [browser("screenshot")] }], {
    config: { browser: { executable: `${folder}/chrome` } },
    env: { NODE_OPTIONS: `--require ${folder}/spy.cjs` },
  });
  expect((await box.run(["run", "hi"])).stderr).toContain("playwright: false");
  expect((await box.run(["run", "--browser", "hi"])).stderr).toContain("playwright: false");
  expect((await box.run(["run", "--browser", "hi"])).stderr).toContain("playwright: true");
});

test("a browser that does not start says so", async () => {
  const folder = scratch({ chrome: "#!/bin/sh\necho no such library >&2; exit 1\n" });
  const box = await sandbox([{ calls: [browser("screenshot")] }], {
    config: { browser: { executable: `${folder}/chrome` } },
  });
  expect((await box.run(["run", "--browser", "hi"])).code).toBe(0);
  expect(box.results()[0]).toMatch(/chrome did not start.*browser\.executable/);
});

test.each([
  "browser(example.com)",
  "browser(https://example.com/a)",
  "browser(https://Example.com/*)",
  "browser.click",
])("the rule %s, which could never match, is refused", async (rule) => {
  const box = await sandbox([], { config: { browser: { executable: process.execPath } } });
  const { code, stderr } = await box.run(["run", "--browser", "--deny", rule, "hi"]);
  expect([code, stderr]).toEqual([2, expect.stringContaining(`${rule} can never match`)]);
});

withChromium("--browser", () => {
  test("a form is filled in and sent, and the site receives the values", async () => {
    const { url, hits } = await site({ "/": FORM, "/order": redirect("/thanks") });
    const fill = ({ results }) => {
      const ref = (words) => refIn(results[1].text, words);
      const values = { 'textbox "Note"': "a & b", 'combobox "Size"': "large", spinbutton: 3, checkbox: true };
      const calls = [
        browser("left_click", { target: ref('textbox "이름"') }),
        browser("type", { text: "홍길동" }),
        ...Object.entries(values).map(([words, value]) => browser("form_input", { target: ref(words), value })),
        browser("left_click", { target: ref('button "Send"') }),
        browser("get_page_text"),
      ];
      return { thinking: "Fill it in.", calls };
    };
    const box = await sandbox([{ calls: [go(url), browser("read_page")] }, fill]);
    expect((await box.run(["run", "--browser", "--allow", `browser(${url})`, "order"])).code).toBe(0);

    const posted = Object.fromEntries(new URLSearchParams(hits.find(({ method }) => method === "POST").body));
    expect(posted).toEqual({ name: "홍길동", note: "a & b", size: "l", count: "3", gift: "on" });
    expect(box.results(2).at(-1)).toBe("This is /thanks");
    for (const { block } of box.server.requests[2].results) {
      expect(block.toolset_name).toBe("browser");
      expect(block.content.at(-1).type).toBe("browser_state");
    }
    const { configs } = box.server.requests[0].body.tools.at(-1);
    expect(Object.keys(configs).sort()).toEqual(["file_upload", "javascript_exec", "read_console", "read_network"]);
  });

  test("with nobody to ask, a redirect to a new origin ends with code 3 and names the rule", async () => {
    const other = await site();
    const { url } = await site({ "/": redirect(other.url) });
    const box = await sandbox([{ calls: [go(url), browser("screenshot")] }]);
    const { code, stderr } = await box.run(["run", "--browser", "--allow", `browser(${url})`, "go"]);
    expect([code, other.hits]).toEqual([3, []]);
    expect(stderr).toContain(`browser(${other.url})`);
    expect(box.server.requests[1].results.map(({ block }) => block.toolset_name)).toEqual(["browser", "browser"]);
  });

  test("a deny rule also stops what a page loads for itself", async () => {
    const other = await site();
    const { url } = await site({ "/": `<img src="${other.url}/i">` });
    const box = await sandbox([{ calls: [go(url)] }]);
    await box.run(["run", "--browser", "--yes", "--deny", `browser(${other.url})`, "go"]);
    expect([box.results()[0], other.hits]).toEqual([expect.stringContaining("blocked by the user's rule"), []]);
  });

  test.each(["its end", "SIGINT", "SIGTERM", "SIGKILL"])(
    "the browser and its profile are gone after the agent's exit by %s",
    async (how) => {
      const arrived = latch();
      const { url } = await site({ "/": (response) => arrived.open(response) });
      const temporary = scratch();
      const box = await sandbox([{ calls: [go(url)] }], { env: { TMPDIR: temporary } });
      const { child, done } = box.start(["run", "--browser", "--yes", "go"]);
      const response = await arrived.opened;
      expect(processesUsing(temporary)).not.toEqual([]);
      if (how === "its end") response.end("here");
      else child.kill(how);
      expect((await done).code).toBe({ "its end": 0, SIGINT: 130, SIGTERM: 143 }[how] ?? how);
      await expect.poll(() => processesUsing(temporary)).toEqual([]);
      expect(readdirSync(temporary)).toEqual([]);
    },
  );

  test("a task with more screenshots than a request may hold is summarised, and never refused", async () => {
    let batches = 0;
    const script = ({ body }) => {
      if (body.tools[0].name === "read_transcript") return "So far: many screenshots.";
      return ++batches > 7 ? "done" : { thinking: "Look.", calls: Array(16).fill(browser("screenshot")) };
    };
    const box = await sandbox(script, { config: { context_window: 200_000 }, server: { contextWindow: 200_000 } });
    const { code, stdout } = await box.run(["run", "--browser", "look"]);
    expect([code, stdout]).toEqual([0, "done\n"]);
    const images = box.server.requests
      .flatMap(({ results }) => results)
      .filter(({ block }) => block.content[0].type === "image");
    expect(images.length).toBeGreaterThanOrEqual(96);
    expect(box.server.requests.filter(({ body }) => body.tools[0].name === "read_transcript")).toHaveLength(1);
  });
});
