import { digestOf } from "../../../src/workspace/digest.ts";

const MAX_LENGTH = 64;

/** Maps each name to one that the API accepts. A name that has to change gets the same replacement in every run. */
export function apiNames(names: readonly string[], accepted: RegExp): Map<string, string> {
  const plain = (name: string): string => name.replace(/[^\w-]/g, "_");
  const uses = new Map<string, number>();
  for (const name of new Set(names)) uses.set(plain(name), (uses.get(plain(name)) ?? 0) + 1);
  return new Map(
    names.map((name) => {
      if (accepted.test(name)) return [name, name];
      const isClear = /^[ -~]+$/.test(name) && name.length <= MAX_LENGTH && uses.get(plain(name)) === 1;
      return [name, isClear ? plain(name) : `${plain(name).slice(0, MAX_LENGTH - 9)}_${digestOf(name).slice(0, 8)}`];
    }),
  );
}
