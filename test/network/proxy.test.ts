import { afterEach, expect, test, vi } from "vitest";
import { proxyFetch, proxyFor } from "../../src/network/fetch.ts";
import { collector } from "../support/collector.ts";
import { overTls, serve, startProxy } from "../support/network.ts";
import { sandbox } from "../support/sandbox.ts";

afterEach(() => vi.unstubAllEnvs());

function setProxies(env) {
  for (const name of ["http_proxy", "https_proxy", "no_proxy"]) vi.stubEnv(name, "");
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]) vi.stubEnv(name, env[name] ?? "");
}

test.each([
  ["", "http://localhost", false],
  ["localhost", "http://127.0.0.1", false],
  ["a.test, LocalHost", "http://localhost:8080", true],
  ["*", "https://a.test", true],
  ["a.test", "https://api.a.test.", true],
  [".a.test", "https://a.test", true],
  ["*.a.test", "https://api.a.test", true],
  ["a.test", "https://data.test", false],
  ["a.test:443", "https://a.test", true],
  ["a.test:8443", "https://a.test", false],
  ["127.0.0.0/8", "http://127.1.2.3", true],
  ["10.0.0.0/8,10.0.0.0/99,0.1", "http://127.0.0.1", false],
  ["::1", "http://[::1]:8080", true],
  ["[::1]:8080", "http://[::1]:8080", true],
  ["fd00::/8", "http://[fd12::1]", true],
])("with NO_PROXY=%s, %s is reached directly: %s", (NO_PROXY, url, isDirect) => {
  expect(proxyFor(new URL(url), { HTTP_PROXY: "p:1", HTTPS_PROXY: "p:2", NO_PROXY }) === undefined).toBe(isDirect);
});

test("each scheme has its own variable, lower case wins, and a bad value is named but not shown", () => {
  const url = new URL("https://a.test");
  expect(proxyFor(url, { HTTP_PROXY: "p:1" })).toBeUndefined();
  expect(proxyFor(url, { HTTPS_PROXY: "p:1", https_proxy: "q:2" }).href).toBe("http://q:2/");
  for (const HTTPS_PROXY of ["http://me:se#cret@p", "http://me:1234#secret@p", "me:/secret@p", "socks5://me:secret@p"])
    expect(() => proxyFor(url, { HTTPS_PROXY })).toThrow(/^HTTPS_PROXY is not an http(?!.*cret)/);
});

test("a request goes through the proxy with its password, and a redirect to an exempt host does not", async () => {
  const proxy = await startProxy({ login: "me:p@ss" });
  const exempt = await serve((_, response) => response.end("한글"));
  const first = await serve((_, response) => response.writeHead(302, { location: exempt }).end());
  setProxies({ HTTP_PROXY: `me:p%40ss@${proxy.host}`, NO_PROXY: new URL(exempt).host });
  expect(await (await proxyFetch(first)).text()).toBe("한글");
  expect(proxy.seen).toEqual([`GET ${first}/`]);
});

test("the proxy does not hold one request back until another has ended", async () => {
  const proxy = await startProxy();
  const waiting = [];
  const url = await serve((_, response) => waiting.push(response) === 3 && waiting.map((each) => each.end("ok")));
  setProxies({ HTTP_PROXY: proxy.host });
  const answers = await Promise.all([1, 2, 3].map(async () => (await proxyFetch(url, { method: "POST" })).text()));
  expect(answers).toEqual(["ok", "ok", "ok"]);
});

test("a refusal names the proxy without its password", async () => {
  const proxy = await startProxy({ login: "me:right" });
  const plain = await serve((_, response) => response.end());
  setProxies({ HTTP_PROXY: `me:wrong@${proxy.host}`, HTTPS_PROXY: `me:wrong@${proxy.host}` });
  for (const url of [plain, (await overTls(plain)).url]) {
    const { message } = await proxyFetch(url).catch((error) => error);
    expect(message).toMatch(new RegExp(`407.*through the proxy ${proxy.host}`));
    expect(message).not.toContain("wrong");
  }
});

test("a certificate that is not trusted names NODE_EXTRA_CA_CERTS", async () => {
  setProxies({});
  const { url } = await overTls(await serve((_, response) => response.end()));
  await expect(proxyFetch(url)).rejects.toThrow(/SELF_SIGNED.*NODE_EXTRA_CA_CERTS/);
});

test("weather and telemetry go through the proxy, and the collector's own certificate is still trusted", async () => {
  const [proxy, spans] = [await startProxy(), await collector()];
  const front = await overTls(spans.env.OTEL_EXPORTER_OTLP_ENDPOINT);
  const forecast = { timezone: "UTC", current: { weather_code: 0, time: "now" }, current_units: {} };
  const OPEN_METEO_URL = await serve((_, response) => response.end(JSON.stringify(forecast)));
  const box = await sandbox([{ calls: [{ name: "get_weather", input: { latitude: 1, longitude: 2 } }] }]);
  const env = {
    ...{ OPEN_METEO_URL, HTTP_PROXY: proxy.host, HTTPS_PROXY: proxy.host, NO_PROXY: new URL(box.server.url).host },
    ...{ OTEL_EXPORTER_OTLP_ENDPOINT: front.url, OTEL_EXPORTER_OTLP_CERTIFICATE: front.cert },
  };
  expect(await box.run(["run", "-q", "go"], { env })).toMatchObject({ code: 0, stderr: "" });
  expect(box.results()[0]).toContain("Clear sky");
  expect(spans.posts).not.toEqual([]);
  expect(new Set(proxy.seen.map((line) => line.split("/?")[0]))).toEqual(
    new Set([`GET ${OPEN_METEO_URL}`, `CONNECT ${new URL(front.url).host}`]),
  );
});
