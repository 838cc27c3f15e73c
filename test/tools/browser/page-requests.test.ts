import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { deniedTexts } from "../../../src/policy/permissions.ts";
import { resolverFlags } from "../../../tools/toolsets/browser/address.ts";
import { findBrowser } from "../../../tools/toolsets/browser/launch.ts";
import { openBrowser } from "../../../tools/toolsets/browser/toolset.ts";
import { workbench } from "../../support/batch.ts";
import { scratch } from "../../support/sandbox.ts";
import { redirect, site } from "../../support/site.ts";
import { browser, browsing, go, withChromium } from "../../support/toolsets.ts";

const TEXT = browser("get_page_text");

function denying(pattern, config = {}) {
  const toolset = openBrowser(config, deniedTexts({ deny: [`browser(${pattern})`] }, ["browser"]));
  onTestFinished(() => toolset.close());
  return workbench({ tools: toolset.tools });
}

test.each([
  ["https://*.example.com", ["*.example.com:443"]],
  ["http://localhost:*", ["localhost:*"]],
  ["*example.com", ["*example.com:80", "*example.com:443"]],
  ["http://10.*", ["10.*:*"]],
  ["http://*", ["*:80"]],
])("denying %s closes %j", (pattern, addresses) => {
  expect(resolverFlags([pattern])[0].match(/(?<=MAP )\S+[^.]:\S+|(?<=MAP )\*:\S+/g)).toEqual(addresses);
});

withChromium("what a page loads for itself", () => {
  test("a frame from a new origin asks once, and the page works without it", async () => {
    const other = await site();
    const frames = `<iframe src="${other.url}/a"></iframe><iframe src="/hop"></iframe>`;
    const home = await site({ "/": `Outside${frames}`, "/hop": redirect(`${other.url}/b`) });
    const { run, asked } = browsing({ permissions: { allow: [`browser(${home.url})`] }, answer: () => "deny" });
    const [opened, text] = await run(go(home.url), TEXT, go(home.url));
    expect(opened).toContain(`A frame from ${other.url} was not loaded`);
    expect([text.trim(), other.hits]).toEqual(["Outside", []]);
    expect(asked()).toEqual([[expect.stringContaining(`a frame from a new origin. Load ${other.url}/`)]]);
  });

  test("an approved frame is loaded and can be read", async () => {
    const other = await site();
    const home = await site({ "/": `<iframe src="${other.url}/a"></iframe>` });
    expect((await browsing({ answer: () => "approve" }).run(go(home.url), TEXT))[1]).toContain("This is /a");
  });

  test("no kind of request opens a connection to a denied origin, and other origins still work", async () => {
    let connections = 0;
    const server = createServer((socket) => {
      connections++;
      socket.destroy();
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    const denied = `http://127.0.0.1:${server.address().port}`;
    const other = await site();
    const socket = `new WebSocket("${denied.replace("http", "ws")}")`;
    const home = await site({
      "/hop": redirect(denied),
      "/worker": (response) =>
        response.setHeader("content-type", "text/javascript").end(`${socket}.onclose = () => postMessage(1)`),
      "/": `<img src="${denied}/i"><img src="${other.url}/i"><script src="${denied}/s"></script><script>
        navigator.sendBeacon("${denied}/b");
        Promise.allSettled([
          fetch("${denied}/f"),
          fetch("/hop"),
          new Promise((resolve) => { ${socket}.onclose = resolve }),
          new Promise((resolve) => { new Worker("/worker").onmessage = resolve }),
        ]).then(() => fetch("/tried"))</script>`,
    });
    await denying(denied).run(go(home.url));
    await expect.poll(home.paths).toContain("/tried");
    expect([connections, other.paths()]).toEqual([0, ["/i"]]);
  });

  test.runIf(process.platform === "linux")(
    "a WebSocket does not reach a denied origin through the environment's proxy",
    async () => {
      const requests = [];
      const proxy = createServer((socket) => {
        socket.on("error", () => {}).once("data", (data) => requests.push(`${data}`.split(" ")[1]) && socket.destroy());
      }).listen(0, "127.0.0.1");
      await once(proxy, "listening");
      vi.stubEnv("all_proxy", `http://127.0.0.1:${proxy.address().port}`);
      vi.stubEnv("no_proxy", "");
      onTestFinished(() => void proxy.close() ?? vi.unstubAllEnvs());
      const tries = ["denied", "allowed"].map(
        (name) => `new Promise((end) => (new WebSocket("ws://${name}.test").onclose = end))`,
      );
      const home = await site({ "/": `<script>Promise.all([${tries}]).then(() => fetch("/tried"))</script>` });
      await denying("http://denied.test").run(go(home.url));
      await expect.poll(home.paths).toContain("/tried");
      expect(requests.filter((target) => target.includes(".test"))).toEqual(["allowed.test:80"]);
    },
  );

  test("a denied origin is not reached through a proxy either", async () => {
    const proxy = await site({
      "/page": '<img src="http://a.denied.localhost/i"><img src="http://allowed.localhost/i">',
    });
    const flags = `--proxy-server=${proxy.url} '--proxy-bypass-list=<-loopback>'`;
    const folder = scratch({ chrome: `#!/bin/sh\nexec "${findBrowser(undefined)}" ${flags} "$@"\n` });
    const { run } = denying("http://*.denied.localhost", { executable: `${folder}/chrome` });
    expect((await run(go(`${proxy.url}/page`)))[0]).toContain("requests to http://a.denied.localhost were blocked");
    expect(proxy.paths().filter((path) => path.endsWith("/i"))).toEqual(["http://allowed.localhost/i"]);
  });
});
