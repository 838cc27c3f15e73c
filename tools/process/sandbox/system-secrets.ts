import { basename, join } from "node:path";
import { entriesOf, namesIn, statsOf } from "../../../src/workspace/disk.ts";
import { holdsPrivateKey } from "../../../src/workspace/private-key.ts";
import type { Secrets } from "../../../src/workspace/secrets.ts";
import { holdsCredentials, MIXED_SETTINGS } from "./credentials.ts";
import { type HiddenPaths, isSecretInPackage, MAY_BE_PUBLIC } from "./hidden-files.ts";
import type { SandboxView } from "./types.ts";

const SETTINGS = /^(\/private|\/usr|\/usr\/local)?\/etc$/;
/** The bulk of an installation, where nobody keeps files of their own. */
const BULK =
  /^(\.git|node_modules|s?bin|shims|lib\w*|share|include|src|pkg|docs?|man|tests?|api|legal|plugins|store|Cellar)$/;
/** Far enough for `.nvm/versions/node/v20/etc/npmrc`, and for the same with fnm's one more level. */
const MAX_DEPTH = 6;
/** Below this depth, only the folders of version managers and of settings are entered. */
const FREE_DEPTH = 2;

/**
 * Finds the secrets in /etc, and in those parts of /opt and of each installation where people put their own files. In
 * /etc, any file that other users cannot read counts as a secret, because a command run by root could read it.
 */
export function systemSecrets(view: SandboxView, secrets: Secrets): Pick<HiddenPaths, "files" | "folders"> {
  const found = { files: new Set<string>(), folders: new Set<string>() };
  const isSecret = (path: string, depth: number): boolean => {
    if (MIXED_SETTINGS.test(path)) return holdsCredentials(path);
    if (MAY_BE_PUBLIC.test(path)) return holdsPrivateKey(path);
    return depth <= FREE_DEPTH ? secrets.hasName(path) : isSecretInPackage(path);
  };
  const search = (folder: string, depth: number, isSettings: boolean): void => {
    const entries = entriesOf(folder) ?? [];
    const isPrefix = entries.some(({ name }) => name === "bin") && depth > FREE_DEPTH;
    for (const { name, type } of entries) {
      const path = `${folder}/${name}`;
      if (!type.isFile() && !type.isDirectory()) continue;
      const isClosed = isSettings && ((statsOf(path)?.mode ?? 0o4) & 0o4) === 0;
      if (type.isFile()) {
        if (isClosed || isSecret(path, isSettings ? 0 : depth)) found.files.add(path);
      } else if (isClosed || secrets.hasFolder(path)) found.folders.add(path);
      else if (isSettings || (depth < MAX_DEPTH && (isPrefix ? /^(etc|conf(ig)?|envs)$/.test(name) : !BULK.test(name))))
        if (isSettings || depth < FREE_DEPTH + 1 || entries.length <= 50) search(path, depth + 1, isSettings);
    }
  };
  for (const folder of [...view.system, "/usr/etc", "/usr/local/etc"]) {
    if (SETTINGS.test(folder)) search(folder, 1, true);
    else if (folder === "/opt") search(folder, 0, false);
  }
  const { toolchains, packageCaches, buildCaches } = view;
  for (const folder of toolchains) {
    const isCache =
      packageCaches.includes(folder) || buildCaches.includes(folder) || basename(folder) === "node_modules";
    if (statsOf(folder)?.isFile() && secrets.has(folder)) found.files.add(folder);
    search(folder, isCache ? MAX_DEPTH : 1, false);
  }
  return found;
}

/** The secrets near the top of HOME that have a second name somewhere, as `~/.aws/credentials` may have in a project. */
export function linkedHomeSecrets({ home }: SandboxView, secrets: Secrets): string[] {
  const inside = (folder: string): string[] => (namesIn(folder) ?? []).map((name) => join(folder, name));
  const tops = [...inside(home), ...inside(join(home, ".config"))];
  return tops
    .flatMap((path) => (secrets.hasFolder(path) && statsOf(path)?.isDirectory() ? inside(path) : path))
    .filter((path) => hasOtherNames(path) && secrets.hasName(path));
}

export function hasOtherNames(path: string): boolean {
  const stats = statsOf(path);
  return !!stats?.isFile() && stats.nlink > 1 && stats.size > 0;
}
