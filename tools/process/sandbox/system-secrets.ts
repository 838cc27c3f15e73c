import { holdsPrivateKey } from "../../../src/workspace/private-key.ts";
import type { Secrets } from "../../../src/workspace/secrets.ts";
import { entriesOf, statsOf } from "../../common/disk.ts";
import type { HiddenPaths } from "./hidden-files.ts";
import type { SandboxView } from "./types.ts";

/** In these folders such files are mostly public certificates and keyrings, so their contents decide. */
const MAY_BE_PUBLIC = /\.(pem|gpg|key|jks|keystore|p12)$/;
const SETTINGS = /^(\/private|\/usr\/local)?\/etc$/;

/**
 * Finds the secrets in /etc, and near the top of /opt and of each toolchain, where people put their own files. In /etc,
 * any file that other users cannot read counts as a secret, because a command run by root could read it.
 */
export function systemSecrets(
  { system, toolchains }: SandboxView,
  secrets: Secrets,
): Pick<HiddenPaths, "files" | "folders"> {
  const found = { files: new Set<string>(), folders: new Set<string>() };
  const search = (folder: string, depth: number, isSettings: boolean): void => {
    for (const { name, type } of entriesOf(folder) ?? []) {
      const path = `${folder}/${name}`;
      if (!type.isFile() && !type.isDirectory()) continue;
      const isClosed = isSettings && ((statsOf(path)?.mode ?? 0o4) & 0o4) === 0;
      if (type.isDirectory()) {
        if (isClosed || secrets.hasFolder(path)) found.folders.add(path);
        else if (depth > 1 && name !== "node_modules") search(path, depth - 1, isSettings);
      } else if (isClosed || (MAY_BE_PUBLIC.test(path) ? holdsPrivateKey(path) : secrets.hasName(path)))
        found.files.add(path);
    }
  };
  for (const folder of [...system, "/usr/local/etc"]) {
    if (SETTINGS.test(folder)) search(folder, Infinity, true);
    else if (folder === "/opt") search(folder, 3, false);
  }
  for (const folder of toolchains) search(folder, 1, false);
  return found;
}
