import { once } from "node:events";
import { createServer } from "node:http";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { workbench } from "../support/batch.ts";

const use = async (name, input) => (await workbench().run({ name, input }))[0];

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

test.each([
  ["2025-03-12", 50, "days", "2025-05-01 (Thursday)"],
  ["2025-03-12", 100, "days", "2025-06-20 (Friday)"],
  ["2025-01-31", 1, "months", "2025-02-28 (Friday)"],
  ["2025-03-12", -2, "hours", "2025-03-11T22:00:00 (Tuesday)"],
  ["2025-03-12T23:30+09:00", 45, "minutes", "2025-03-13T00:15:00+09:00 (Thursday)"],
  ["2025-03-12T10:00:00Z", 1, "weeks", "2025-03-19T10:00:00+00:00 (Wednesday)"],
  ["2025-03-08T12:00[America/New_York]", 1, "days", "2025-03-09T12:00:00-04:00[America/New_York] (Sunday)"],
  ["2025-02-30", 1, "days", '! "2025-02-30" is not a valid date. Write it as 2025-03-12 or 2025-03-12T09:30.'],
])("%s plus %d %s is %s", async (date, amount, unit, expected) => {
  expect(await use("add_duration", { date, amount, unit })).toBe(expected);
});

test("the time is told in the zone that is asked for", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2025, 2, 12, 16) });
  expect(await use("get_time", { timezone: "Asia/Seoul" })).toBe("2025-03-13T01:00:00+09:00 (Thursday, Asia/Seoul)");
  expect(await use("get_time", { timezone: "Seoul" })).toMatch(/^! "Seoul" is not a time zone/);
});

async function openMeteo(status, body) {
  const queries = [];
  const server = createServer((request, response) => {
    queries.push(Object.fromEntries(new URL(request.url, "http://localhost").searchParams));
    response.writeHead(status).end(JSON.stringify(body));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  vi.stubEnv("OPEN_METEO_URL", `http://127.0.0.1:${server.address().port}/v1/forecast`);
  return queries;
}

test("the weather comes from Open-Meteo's current conditions, with credit", async () => {
  const queries = await openMeteo(200, {
    timezone: "Asia/Seoul",
    current_units: { time: "iso8601", weather_code: "wmo code", temperature_2m: "°C", wind_speed_10m: "km/h" },
    current: {
      time: "2025-03-12T09:00",
      interval: 900,
      weather_code: 0,
      temperature_2m: -1.5,
      precipitation: null,
      wind_speed_10m: 0,
    },
  });
  expect(await use("get_weather", { latitude: 37.57, longitude: 126.98 })).toBe(
    "Clear sky, temperature -1.5 °C, wind 0 km/h, at 2025-03-12T09:00 Asia/Seoul. Weather data by Open-Meteo.com (CC BY 4.0).",
  );
  expect(queries).toEqual([
    {
      latitude: "37.57",
      longitude: "126.98",
      timezone: "auto",
      current: expect.stringMatching(/^weather_code,temperature_2m,/),
    },
  ]);
});

test("Open-Meteo's reason for an error is passed on, and impossible coordinates are never sent", async () => {
  const queries = await openMeteo(429, { error: true, reason: "Daily API request limit exceeded" });
  expect(await use("get_weather", { latitude: 0, longitude: 0 })).toMatch(
    /^! Open-Meteo answered 429: Daily API request limit exceeded/,
  );
  expect(await use("get_weather", { latitude: 126, longitude: 37 })).toMatch(
    /^! Not executed: invalid input for get_weather\. latitude/,
  );
  expect(queries).toHaveLength(1);
});
