import type { Config } from "./config.ts";

export async function loadConfig(_options: {
  root: string;
  project: boolean;
  warn: (text: string) => void;
}): Promise<Config> {
  return {};
}
