import { existsSync, mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { programOutsideProject } from "../find-program.ts";
import type { Program } from "../run-program.ts";
import { type Mount, mountsFor, type Overlay } from "./mounts.ts";
import type { BackEnd, SandboxUnavailable } from "./types.ts";

const ISOLATION_FLAGS = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];

export async function findBubblewrap(workspace: string): Promise<BackEnd | SandboxUnavailable> {
  const { execa } = await import("../execa.ts");
  const bwrap = programOutsideProject("bwrap", workspace);
  if (!bwrap) return { reason: "bubblewrap is not installed", remedy: installCommand("bubblewrap") };
  const [unshare, mount] = ["unshare", "mount"].map((name) => programOutsideProject(name, workspace));
  const quietly = { reject: false, stdin: "ignore" } as const;
  const [{ stdout }, trial] = await Promise.all([
    execa(bwrap, ["--version"], quietly),
    unshare && mount ? execa(unshare, ["-Urm", mount, "-n", "-t", "tmpfs", "none", "/tmp"], quietly) : undefined,
  ]);
  const [, major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(stdout ?? "")?.map(Number) ?? [];
  if (major === 0 && minor < 6)
    return { reason: `${stdout || bwrap} is older than 0.6`, remedy: installCommand("bubblewrap") };
  const hasOverlayOptions = major > 0 || minor >= 11;
  // Where AppArmor allows namespaces to bubblewrap alone, its own, slower overlays have to do.
  const mountsFirst = !hasOverlayOptions || trial?.exitCode === 0;
  if (!hasOverlayOptions && !(unshare && mount))
    return { reason: `${stdout} needs the programs unshare and mount`, remedy: installCommand("util-linux") };

  return {
    name: stdout,
    hasOverlays: true,
    launch(launch) {
      const { mounts, provided } = mountsFor(launch);
      const overlays = mounts.filter((it) => "lower" in it);
      // Variables such as LD_LIBRARY_PATH would also steer bubblewrap itself, which starts outside the sandbox.
      const all = Object.entries(launch.env);
      const isForLoader = ([name]: [string, string]): boolean => /^(LD_|GCONV_|LIBMOUNT_|ENV$)/.test(name);
      const env = Object.fromEntries(all.filter((entry) => !isForLoader(entry)));
      const staging = mountsFirst ? stageOverlays(overlays, launch.scratch) : undefined;
      const argsOf = (it: Mount): readonly string[] => {
        if (!("lower" in it)) return it.args;
        return staging ? ["--bind", join(staging, `merged${overlays.indexOf(it)}`), it.target] : overlayOptions(it);
      };
      const args = [
        ...ISOLATION_FLAGS,
        ...(staging ? ["--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`] : []),
        ...all.filter(isForLoader).flatMap((entry) => ["--setenv", ...entry]),
        ...mounts.flatMap(argsOf),
        ...[...launch.masks.folders, "/"].flatMap((folder) => ["--remount-ro", folder]),
        ...["--chdir", launch.view.workspace, "--", ...launch.argv],
      ];
      const mountThenRun = 'cd "$1" && "$2" -n -a -T fstab && shift 2 && unset OLDPWD && exec "$@"';
      const program: Program = staging
        ? {
            file: `${unshare}`,
            args: ["-Urm", "/bin/sh", "-c", mountThenRun, "sh", staging, `${mount}`, bwrap, ...args],
            env,
          }
        : { file: bwrap, args, env };
      const layers = new Map(overlays.flatMap(({ target, writable }) => (writable ? [[target, writable.upper]] : [])));
      return { program, writes: { layers, elsewhere: join(launch.scratch, "files"), provided } };
    },
  };
}

function overlayOptions({ target, lower, writable }: Overlay): string[] {
  const sources = lower.flatMap((folder) => ["--overlay-src", folder]);
  return [...sources, ...(writable ? ["--overlay", writable.upper, writable.work] : ["--ro-overlay"]), target];
}

/**
 * Has `mount` make the overlays first, in a namespace of its own. Before 0.11, bubblewrap cannot make them. Later ones
 * cannot make them volatile, and so wait for the disk each time that a file is copied, and again at the end.
 * Its options name the layers through symlinks, because a path may hold commas and colons.
 */
function stageOverlays(overlays: readonly Overlay[], scratch: string): string {
  const staging = mkdtempSync(join(scratch, "mounts"));
  let count = 0;
  const linkTo = (path: string): string => {
    symlinkSync(path, join(staging, `layer${++count}`));
    return `layer${count}`;
  };
  const lines = overlays.map(({ lower, writable }, index) => {
    mkdirSync(join(staging, `merged${index}`));
    const upper = writable ? `,volatile,upperdir=${linkTo(writable.upper)},workdir=${linkTo(writable.work)}` : "";
    return `overlay merged${index} overlay userxattr,lowerdir=${lower.toReversed().map(linkTo).join(":")}${upper} 0 0\n`;
  });
  writeFileSync(join(staging, "fstab"), lines.join(""));
  return staging;
}

const INSTALLERS = {
  "apt-get": "apt-get install",
  dnf: "dnf install",
  pacman: "pacman -S",
  zypper: "zypper install",
  apk: "apk add",
};

const sudo = (): string => (process.getuid?.() === 0 ? "" : "sudo ");

function installCommand(name: string): string {
  const found = Object.entries(INSTALLERS).find(([it]) =>
    ["/usr/bin", "/sbin"].some((folder) => existsSync(`${folder}/${it}`)),
  );
  return found ? `Run: ${sudo()}${found[1]} ${name}` : `Install the package ${name}.`;
}

/** Kernel settings that forbid user namespaces, each with the value that forbids them and one that allows them. */
const SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
];

/** Suggests a fix for the most likely reason why an installed bubblewrap cannot start. */
export function remedyForRefusal(): string {
  if (["/.dockerenv", "/run/.containerenv"].some((path) => existsSync(path)))
    return "This is a container. If it is isolated already, set the sandbox option to trust. Otherwise start it with: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
  const forbidding = SETTINGS.find(
    ([name = "", value]) => readTextOrEmpty(`/proc/sys/${name.replace(".", "/")}`).trim() === value,
  );
  if (forbidding) return `Allow user namespaces. Run: ${sudo()}sysctl -w ${forbidding[0]}=${forbidding[2]}`;
  return "It needs Linux 5.11 or later (on Windows, WSL 2), with user namespaces allowed and a bwrap that is not setuid.";
}
