import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { SECRET_ATTRIBUTES } from "./git-masks.ts";
import { layerOf } from "./private-cache.ts";
import type { BackEnd, LaunchOptions, SandboxUnavailable } from "./types.ts";
import { shownIn } from "./view.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

// The last matching rule for an operation decides, and a rule for `file-read*` counts only where no rule names the
// operation itself. So the rules that allow reading and those that deny it all name the same operations.
const READ = "file-read-data file-read-xattr file-map-executable";

// No rule allows the network, so loopback and unix sockets are closed too. The keychain's service is not listed.
const BASE_PROFILE = `(version 1)
(deny default)
; The default does not cover these. F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
(deny system-fcntl (fcntl-command 80 110))
(deny process-info* file-link)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfiles" "kern.maxfilesperproc" "kern.maxproc"
    "kern.ngroups" "kern.usrstack64" "vm.loadavg" "sysctl.proc_cputype"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem)
(allow file-read-metadata)
(allow ${READ} (literal "/" "/dev/random" "/dev/urandom"))
(allow ${READ} file-write-data (literal "/dev/null" "/dev/zero") (subpath "/dev/fd"))
; Bash 3.2 ignores TMPDIR for a here-document. It tests whether it may write to these folders, and makes its file there.
(allow file-write-data (literal "/private/var/tmp" "/private/tmp"))
(allow ${READ} file-write* (regex #"^/private/(var/)?tmp/sh-thd[-.][0-9A-Za-z]+$"))`;

/** The macOS back end. It has no overlay, so the system refuses writes and secrets where Linux drops and masks them. */
export function findSeatbelt(): BackEnd | SandboxUnavailable {
  return existsSync(SANDBOX_EXEC) ? seatbelt : { reason: `${SANDBOX_EXEC} is missing` };
}

export const seatbelt: BackEnd = {
  name: "sandbox-exec",
  hasOverlays: false,
  launch(launch) {
    const { view, masks, scratch, argv } = launch;
    const cache = layerOf(launch.cache, view.cacheHome);
    // Paths go in as parameters, so that no character of theirs can be read as part of the profile.
    const paths: string[] = [];
    const rules = (action: string, folders: readonly string[], filter = "subpath"): string[] =>
      folders.map((path) => `(${action} (${filter} (param "P${paths.push(path)}")))`);
    const outsideSystem = shownIn(view).filter((path) => !view.system.includes(path));
    const profile = [
      BASE_PROFILE,
      ...rules(`allow ${READ}`, view.system),
      // /System/Volumes/Data is a second path to every user's files.
      ...rules(`deny ${READ}`, ["/System/Volumes/Data", "/Library/Keychains", view.home]),
      // Bun and esbuild list each folder above the project.
      ...rules("allow file-read-data", [...foldersAbove([view.root])], "literal"),
      ...rules(`allow ${READ}`, outsideSystem),
      ...rules(`deny ${READ}`, [...masks.files, ...masks.folders]),
      ...rules(`allow ${READ} file-write* file-link`, [scratch, cache]),
    ].join("\n");
    const args = ["-p", profile, ...paths.flatMap((path, index) => ["-D", `P${index + 1}=${path}`]), ...argv];
    const program = { file: SANDBOX_EXEC, args, env: environmentFor(launch, cache) };
    return { program, writes: { layers: new Map(), provided: [] } };
  },
};

/** Without overlays, programs have to be pointed at folders where they may write. */
function environmentFor(launch: LaunchOptions, cache: string): Record<string, string> {
  const { XDG_CONFIG_HOME: configHome, ...env } = launch.env;
  const [home, temporary] = [privateHome(launch, configHome), join(launch.scratch, "tmp")];
  for (const folder of [temporary, cache]) mkdirSync(folder, { recursive: true });
  return {
    ...env,
    HOME: home,
    TMPDIR: temporary,
    XDG_CACHE_HOME: cache,
    npm_config_cache: join(cache, "npm"),
    UV_CACHE_DIR: join(cache, "uv"),
    GOCACHE: join(cache, "go-build"),
    // Only intermediate files go to the cache. Final artifacts still go to target/.
    CARGO_BUILD_BUILD_DIR: join(cache, "cargo/{workspace-path-hash}"),
    // Java takes its home from the account.
    MAVEN_OPTS: `${env.MAVEN_OPTS ?? ""} -Duser.home=${home}`.trim(),
  };
}

/** A HOME with the cleaned settings, and links to the toolchains of the real one. */
function privateHome({ view, scratch, settings }: LaunchOptions, configHome: string | undefined): string {
  const home = join(scratch, "home");
  const place = (name: string): string => {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    return join(home, name);
  };
  const linked = view.toolchains.filter((path) => isWithin(view.home, path));
  for (const [path, text] of settings) {
    if (configHome && isWithin(configHome, path))
      writeFileSync(place(join(".config", relative(configHome, path))), text);
    else if (isWithin(view.home, path) && !linked.some((folder) => isWithin(folder, path)))
      writeFileSync(place(relative(view.home, path)), text);
  }
  writeFileSync(place(".config/git/attributes"), SECRET_ATTRIBUTES.join("\n"));
  for (const folder of linked) symlinkSync(folder, place(relative(view.home, folder)));
  return home;
}
