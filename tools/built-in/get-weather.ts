import * as z from "zod";
import { messageOf } from "../../src/contract/errors.ts";
import { proxyFetch } from "../../src/network/fetch.ts";
import { builtInTool } from "../common/built-in-tool.ts";

const FORECAST = "https://api.open-meteo.com/v1/forecast";
const TIMEOUT_MS = 15_000;

const MEASURES = {
  temperature_2m: "temperature",
  apparent_temperature: "feels like",
  relative_humidity_2m: "humidity",
  precipitation: "precipitation",
  wind_speed_10m: "wind",
};

// The WMO codes that Open-Meteo uses.
const CONDITIONS: Record<number, string> = {
  0: "Clear sky",
  1: "Mainly clear",
  2: "Partly cloudy",
  3: "Overcast",
  45: "Fog",
  48: "Rime fog",
  51: "Light drizzle",
  53: "Drizzle",
  55: "Dense drizzle",
  56: "Light freezing drizzle",
  57: "Dense freezing drizzle",
  61: "Slight rain",
  63: "Rain",
  65: "Heavy rain",
  66: "Light freezing rain",
  67: "Heavy freezing rain",
  71: "Slight snow",
  73: "Snow",
  75: "Heavy snow",
  77: "Snow grains",
  80: "Slight showers",
  81: "Showers",
  82: "Violent showers",
  85: "Slight snow showers",
  86: "Heavy snow showers",
  95: "Thunderstorm",
  96: "Thunderstorm with slight hail",
  99: "Thunderstorm with heavy hail",
};

export const getWeather = builtInTool({
  name: "get_weather",
  description:
    "Returns the current weather at a place, from Open-Meteo. Use it when asked what the weather is like somewhere now, with the coordinates that you know for the place. Do not use it for forecasts or past weather. latitude and longitude are decimal degrees, negative for south and west.",
  input: {
    latitude: z.number().min(-90).max(90).describe("From -90 to 90"),
    longitude: z.number().min(-180).max(180).describe("From -180 to 180"),
  },
  touches: "nothing",
  observesOnly: true,
  declare: ({ latitude, longitude }) => ({ summary: `${latitude}, ${longitude}`, footprint: { reads: [] } }),
  async run({ latitude, longitude }, { signal }) {
    const url = new URL(process.env.OPEN_METEO_URL || FORECAST);
    const wanted = { latitude, longitude, current: ["weather_code", ...Object.keys(MEASURES)], timezone: "auto" };
    for (const [name, value] of Object.entries(wanted)) url.searchParams.set(name, String(value));
    const deadline = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
    const response = await proxyFetch(url, { signal: deadline }).catch((error) => {
      throw new Error(
        `Open-Meteo could not be reached: ${messageOf(error)}. Tell the user that the weather is unavailable now.`,
      );
    });
    const body: unknown = await response.json().catch(() => undefined);
    const forecast = z
      .object({
        timezone: z.string(),
        current: z.record(z.string(), z.union([z.string(), z.number(), z.null()])),
        current_units: z.record(z.string(), z.string()),
      })
      .safeParse(body);
    if (!forecast.success) {
      const reason = z.object({ reason: z.string() }).safeParse(body).data?.reason ?? "no weather in it";
      throw new Error(`Open-Meteo answered ${response.status}: ${reason}. Check the coordinates, or try later.`);
    }
    const { timezone, current, current_units: units } = forecast.data;
    const measures = Object.entries(MEASURES).flatMap(([name, label]) =>
      typeof current[name] === "number" ? `${label} ${current[name]} ${units[name] ?? ""}`.trim() : [],
    );
    const condition = CONDITIONS[Number(current.weather_code ?? -1)] ?? "Unknown conditions";
    return `${[condition, ...measures].join(", ")}, at ${current.time} ${timezone}. Weather data by Open-Meteo.com (CC BY 4.0).`;
  },
});
