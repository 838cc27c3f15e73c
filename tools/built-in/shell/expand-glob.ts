import { matchesPieces } from "../../../src/workspace/glob.ts";
import { namesIn } from "../../common/disk.ts";
import { WILDCARD } from "./arguments.ts";

const MAX_MATCHES = 2000;

/**
 * Lists every path that bash could expand a pattern to, and perhaps more, since `?` and `[…]` are treated as `*`.
 * Returns undefined if there are too many paths or a name is not UTF-8, because the policy could not judge them all.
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
    if (paths.length > MAX_MATCHES) return undefined;
  }
  return paths.some((path) => !path.isWellFormed()) ? undefined : paths;
}

function matches(segment: string, name: string): boolean {
  const pieces = segment.normalize("NFD").split(WILDCARD);
  // A wildcard does not match a leading dot.
  return !(name.startsWith(".") && pieces[0] === "") && matchesPieces(pieces, name.normalize("NFD"));
}
