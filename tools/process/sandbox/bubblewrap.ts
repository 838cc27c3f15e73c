import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { programOutsideProject } from "../find-program.ts";
import type { Program } from "../run-program.ts";
import { type Mount, mountsFor, type Overlay } from "./mounts.ts";
import { installCommand } from "./remedies.ts";
import type { BackEnd, SandboxUnavailable } from "./types.ts";

const ISOLATION_FLAGS = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];

export async function findBubblewrap(workspace: string): Promise<BackEnd | SandboxUnavailable> {
  const { execa } = await import("../execa.ts");
  const bwrap = programOutsideProject("bwrap", workspace);
  if (!bwrap) return { reason: "bubblewrap is not installed", remedy: installCommand("bubblewrap") };
  const { stdout } = await execa(bwrap, ["--version"], { reject: false, stdin: "ignore" });
  const [, major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(stdout ?? "")?.map(Number) ?? [];
  if (major === 0 && minor < 6)
    return { reason: `${stdout || bwrap} is older than 0.6`, remedy: installCommand("bubblewrap") };
  const hasOverlayOptions = major > 0 || minor >= 11;
  const [unshare, mount] = ["unshare", "mount"].map((name) => programOutsideProject(name, workspace));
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
      const staging = hasOverlayOptions ? undefined : stageOverlays(overlays, launch.scratch);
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
 * Before 0.11, bubblewrap cannot mount an overlay, so `mount` does it first, in a namespace of its own.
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
    // A volatile overlay does not wait for the disk each time that it copies a file.
    const upper = writable ? `,volatile,upperdir=${linkTo(writable.upper)},workdir=${linkTo(writable.work)}` : "";
    return `overlay merged${index} overlay userxattr,lowerdir=${lower.toReversed().map(linkTo).join(":")}${upper} 0 0\n`;
  });
  writeFileSync(join(staging, "fstab"), lines.join(""));
  return staging;
}
