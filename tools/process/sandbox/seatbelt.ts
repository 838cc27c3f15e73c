import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { isWithin } from "../../../src/workspace/identity.ts";
import { folderVariables } from "./environment.ts";
import { SECRET_ATTRIBUTES } from "./git-masks.ts";
import type { BackEnd, LaunchOptions, SandboxUnavailable } from "./types.ts";
import { shownIn } from "./view.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

// No rule allows the network, so loopback and unix sockets are closed too. The keychain's service is not listed.
const BASE_PROFILE = `(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem)
(allow file-read-metadata)
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))`;

/** The macOS back end. It has no overlay, so the system refuses writes and secrets where Linux drops and masks them. */
export function findSeatbelt(): BackEnd | SandboxUnavailable {
  return existsSync(SANDBOX_EXEC) ? seatbelt : { reason: `${SANDBOX_EXEC} is missing` };
}

export const seatbelt: BackEnd = {
  name: "sandbox-exec",
  hasOverlays: false,
  launch(launch) {
    const { view, masks, scratch, cache, env, argv } = launch;
    // Paths go in as parameters, so that no character of theirs can be read as part of the profile.
    const paths: string[] = [];
    const rules = (action: string, folders: readonly string[]): string[] =>
      folders.map((path) => `(${action} (subpath (param "P${paths.push(path)}")))`);
    const outsideSystem = shownIn(view).filter((path) => !view.system.includes(path));
    // Of two rules that match, the later one decides.
    const profile = [
      BASE_PROFILE,
      ...rules("allow file-read*", view.system),
      // /System/Volumes/Data is a second path to every user's files.
      ...rules("deny file-read-data", ["/System/Volumes/Data", "/Library/Keychains", view.home]),
      ...rules("allow file-read*", outsideSystem),
      ...rules("deny file-read-data", [...masks.files, ...masks.folders]),
      ...rules("allow file-read* file-write*", [scratch, cache]),
    ].join("\n");
    const temporary = join(scratch, "tmp");
    mkdirSync(temporary, { recursive: true });
    const program = {
      file: SANDBOX_EXEC,
      args: ["-p", profile, ...paths.flatMap((path, index) => ["-D", `P${index + 1}=${path}`]), ...argv],
      env: { ...env, ...folderVariables(cache, temporary), HOME: privateHome(launch) },
    };
    return { program, writes: { layers: new Map(), provided: [] } };
  },
};

/** A HOME with the cleaned settings, and links to the toolchains of the real one. */
function privateHome({ view, scratch, homeFiles }: LaunchOptions): string {
  const home = join(scratch, "home");
  const place = (name: string): string => {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    return join(home, name);
  };
  for (const [name, text] of homeFiles) writeFileSync(place(name), text);
  writeFileSync(place(".config/git/attributes"), SECRET_ATTRIBUTES.join("\n"));
  for (const folder of view.toolchains.filter((path) => isWithin(view.home, path)))
    symlinkSync(folder, place(relative(view.home, folder)));
  return home;
}
