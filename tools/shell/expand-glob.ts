import { namesIn } from "../process/sandbox/disk.ts";
import { WILDCARD } from "./words.ts";

const MOST_MATCHES = 2000;

/**
 * Every path that bash could expand a pattern to, and perhaps more, since `?` and `[…]` are taken for `*`.
 * Nothing, if there are too many or if a name is not UTF-8, because those could not all be judged.
 */
export function expandGlob(pattern: string, folder: string): string[] | undefined {
  let paths = [""];
  for (const [index, segment] of pattern.split("/").entries()) {
    const prefixes = paths.map((path) => (index === 0 ? "" : `${path}/`));
    paths = prefixes.flatMap((prefix) => {
      if (!segment.includes(WILDCARD)) return prefix + segment;
      const names = ["..", ...(namesIn(pattern.startsWith("/") ? prefix : `${folder}/${prefix}`) ?? [])];
      return names.filter((name) => matches(segment, name)).map((name) => prefix + name);
    });
    if (paths.length > MOST_MATCHES) return undefined;
  }
  return paths.some((path) => path.includes("\ufffd")) ? undefined : paths;
}

function matches(segment: string, name: string): boolean {
  const [first = "", ...rest] = segment.normalize("NFD").split(WILDCARD);
  const text = name.normalize("NFD");
  if (!text.startsWith(first) || (name.startsWith(".") && first === "")) return false;
  const last = rest.pop() ?? "";
  let at = first.length;
  for (const part of rest) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.length - last.length >= at && text.endsWith(last);
}
