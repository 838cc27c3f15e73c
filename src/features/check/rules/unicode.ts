import { isRecord } from "../../../contract/json.ts";
import type { Findings } from "./findings.ts";

/** Copies the value, and replaces each lone surrogate in it. */
export function wellFormed(value: unknown, place: string, found: Findings): unknown {
  if (typeof value === "string") return wellFormedText(value, place, found);
  if (Array.isArray(value)) return value.map((item, index) => wellFormed(item, `${place}[${index}]`, found));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [
      wellFormedText(key, place, found),
      wellFormed(item, place ? `${place}.${key}` : key, found),
    ]),
  );
}

function wellFormedText(text: string, place: string, found: Findings): string {
  if (text.isWellFormed()) return text;
  found.fix(
    "lone-surrogate",
    place,
    "The text holds half of a surrogate pair, as when it is cut inside an emoji.",
    "Apply toWellFormed() after cutting text.",
  );
  return text.toWellFormed();
}
