import type { Toolset } from "../contract/tool.ts";
import type { Settings } from "./settings.ts";

export async function openToolsets(_settings: Settings): Promise<Toolset[]> {
  return [];
}
