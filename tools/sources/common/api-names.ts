import { digestOf } from "../../../src/workspace/digest.ts";

const LONGEST = 64;

/** A name that the API accepts for each of these: itself if it fits, else one that stays the same from run to run. */
export function apiNames(names: readonly string[], accepted: RegExp): Map<string, string> {
  const plain = (name: string): string => name.replace(/[^\w-]/g, "_");
  const uses = new Map<string, number>();
  for (const name of new Set(names)) uses.set(plain(name), (uses.get(plain(name)) ?? 0) + 1);
  return new Map(
    names.map((name) => {
      if (accepted.test(name)) return [name, name];
      const isClear = /^[ -~]+$/.test(name) && name.length <= LONGEST && uses.get(plain(name)) === 1;
      return [name, isClear ? plain(name) : `${plain(name).slice(0, LONGEST - 9)}_${digestOf(name).slice(0, 8)}`];
    }),
  );
}
