// The Linux back end: the mounts that make up a view, and the command line that has bubblewrap make them.

import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onDisk, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { runQuietly } from "../execa.ts";
import { programOutsideProject } from "../find-program.ts";
import { isFolderAt, isWithinAny, makeFolders, realOf } from "./paths.ts";
import { layerOf } from "./private-cache.ts";
import { type BackEnd, FOLDER_MARK, type LaunchOptions, type SandboxUnavailable } from "./types.ts";
import { isInView, shownIn } from "./view.ts";

const ISOLATION_FLAGS = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];

export async function findBubblewrap(workspace: string): Promise<BackEnd | SandboxUnavailable> {
  const bwrap = programOutsideProject("bwrap", workspace);
  if (!bwrap) return { reason: "bubblewrap is not installed", remedy: installCommand("bubblewrap") };
  const [unshare, mount] = ["unshare", "mount"].map((name) => programOutsideProject(name, workspace));
  const options = { extendEnv: true };
  const [{ stdout }, trial] = await Promise.all([
    runQuietly(bwrap, ["--version"], options),
    unshare && mount ? runQuietly(unshare, ["-Urm", mount, "-n", "-t", "tmpfs", "none", "/tmp"], options) : undefined,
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
    remedy: remedyForRefusal,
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
      const wrapper = staging ? ["-Urm", "/bin/sh", "-c", mountThenRun, "sh", staging, `${mount}`, bwrap] : [];
      const program = { file: staging ? `${unshare}` : bwrap, args: [...wrapper, ...args], env };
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

interface Overlay {
  readonly target: string;
  /** The read-only layers, from the bottom up. */
  readonly lower: readonly string[];
  /** The folders that take the writes. Without them the overlay is read-only. */
  readonly writable?: { readonly upper: string; readonly work: string };
}

/** One thing to put at a path of the sandbox. */
type Mount = { readonly target: string; readonly args: readonly string[] } | Overlay;

/** These folders are bound read-only. They are so large that a fresh overlay's cold caches would slow every command. */
const BOUND = /^\/(usr|s?bin|lib\w*|sys\/.*|nix\/store|gnu\/store|snap)$/;

/** Lists the mounts in the order in which they must be made: each folder before its contents. */
function mountsFor(launch: LaunchOptions): { mounts: Mount[]; provided: string[] } {
  const { view, masks, scratch } = launch;
  const { overlaid, bound } = sortShown(launch);
  const shown = [...overlaid, ...bound];

  // These are real folders rather than tmpfs, so that we can list what the command leaves in them.
  const temporary = ["/tmp", "/var/tmp", view.home, ...(launch.mayBeApplied ? ["/dev/shm"] : [])];
  const own = temporary.filter((folder) => folder !== "/" && !shown.includes(folder));
  const stored = (path: string): string => join(scratch, "files", path);
  for (const folder of own) mkdirSync(stored(folder), { recursive: true });
  const settings = [...launch.settings].filter(([path, text]) => text !== "" && !isInView(view, path));
  for (const [path, text] of settings) {
    mkdirSync(dirname(stored(path)), { recursive: true });
    writeFileSync(stored(path), text);
  }
  const settingsPaths = settings.map(([path]) => path);
  const links = [...view.aliases]
    .filter(([name, real]) => name !== real && !isWithinAny(shown, name))
    .filter(([name], _, all) => !all.some(([other]) => other !== name && isWithin(other, name)))
    .filter(([name]) => !settingsPaths.some((path) => isWithin(name, path)));

  const innermostFirst = shown.toSorted((a, b) => b.length - a.length);
  const isBound = (path: string): boolean => bound.includes(innermostFirst.find((it) => isWithin(it, path)) ?? "");
  const mounts = [
    mountAt("/proc", "--proc"),
    mountAt("/dev", "--dev"),
    mountAt("/run", "--tmpfs"),
    ...own.map((folder) => mountAt(folder, "--bind", stored(folder))),
    ...settingsPaths.filter((path) => !isWithinAny(own, path)).map((path) => mountAt(path, "--ro-bind", stored(path))),
    ...(isInView(view, view.cacheHome) ? [] : [cacheHomeOverlay(launch, [...shown, ...links.map(([name]) => name)])]),
    ...links.map(([name, real]) => mountAt(name, "--symlink", real)),
    ...bound.map((path) => mountAt(path, "--ro-bind", path)),
    ...overlaid.map((path) => overlayOf(path, launch)),
    ...masks.folders.map((folder) => mountAt(folder, "--tmpfs")),
    ...(launch.mayBeApplied ? masks.folders : []).map((folder) => mountAt(join(folder, FOLDER_MARK), "--dir")),
    ...coversFor(masks, isBound),
  ];
  const provided = [...settingsPaths, ...mounts.map(({ target }) => target)];
  return { mounts: mounts.sort((a, b) => a.target.length - b.target.length), provided };
}

const mountAt = (target: string, ...args: string[]): Mount => ({ target, args: [...args, target] });

/**
 * The kernel refuses an overlay of a folder that has a mount below it, so such a folder is bound read-only.
 * The mounts below the project, such as a volume for node_modules, get overlays of their own.
 */
function sortShown({ view, masks }: LaunchOptions): { overlaid: string[]; bound: string[] } {
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) => unescaped(line.split(" ")[4] ?? ""));
  const hidden = [...masks.files, ...masks.folders];
  const all = new Set([...shownIn(view), ...points.filter((point) => isWithin(view.root, point))]);
  const paths = [...all].filter((path) => statsOf(path) && (path === view.root || !isWithinAny(hidden, path)));
  const canOverlay = (path: string): boolean =>
    !BOUND.test(path) && isFolderAt(path) && !points.some((point) => point !== path && isWithin(path, point));
  const overlaid = paths.filter(canOverlay);
  return { overlaid, bound: paths.filter((path) => !overlaid.includes(path)) };
}

/** Mounts over each secret and socket under a read-only bind, which has no mask layer and leaves sockets connected. */
function coversFor({ files, layer, sockets }: LaunchOptions["masks"], isBound: (path: string) => boolean): Mount[] {
  const listening = readFileSync("/proc/net/unix", "utf8").match(/(?<=\d )\/.*/g) ?? [];
  const allSockets = [...sockets, ...[...new Set(listening)].map(realOf)];
  const present = (paths: readonly string[]): string[] =>
    [...new Set(paths)].filter((path) => isBound(path) && existsSync(onDisk(path)));
  return [
    ...present(files).map((it) => (isFolderAt(it) ? mountAt(it, "--tmpfs") : mountAt(it, "--ro-bind", layer + it))),
    ...present(allSockets).map((path) => mountAt(path, "--ro-bind", "/dev/null")),
  ];
}

function overlayOf(target: string, launch: LaunchOptions): Overlay {
  const { view, masks, cache, scratch, layersOf = scratch } = launch;
  const builds = launch.mayBeApplied && target === view.root ? [] : [layerOf(cache, target)];
  const lower = [target, ...[...builds, masks.layer + target].filter(isFolderAt)];
  // A read-only overlay needs at least two layers.
  if (view.system.includes(target))
    return { target, lower: lower[1] ? lower : [mkdtempSync(join(scratch, "empty")), target] };
  const upper = layerOf(layersOf, target);
  makeFolders(upper, upper, target);
  return { target, lower, writable: { upper, work: mkdtempSync(join(scratch, "work")) } };
}

/**
 * Overlays the private cache on the folder where programs keep their caches. An earlier command may have left a symlink
 * there, which must not decide where one of the `targets` below it is mounted.
 */
function cacheHomeOverlay({ view, cache, scratch }: LaunchOptions, targets: readonly string[]): Overlay {
  const { cacheHome: target } = view;
  const layer = layerOf(cache, target);
  makeFolders(layer, layer, target);
  for (const path of targets.filter((it) => isWithin(target, it))) {
    const inLayer = layer + path.slice(target.length);
    makeFolders(layer, dirname(inLayer), target);
    if (!isFolderAt(inLayer)) rmSync(inLayer, { force: true });
  }
  const [upper = "", work = ""] = ["cache", "work"].map((name) => mkdtempSync(join(scratch, name)));
  return { target, lower: [layer], writable: { upper, work } };
}

const unescaped = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)));

const INSTALLERS = ["apt-get install", "dnf install", "pacman -S", "zypper install", "apk add"];

const sudo = (): string => (process.getuid?.() === 0 ? "" : "sudo ");

function installCommand(name: string): string {
  const exists = (program = ""): boolean => existsSync(`/usr/bin/${program}`) || existsSync(`/sbin/${program}`);
  const found = INSTALLERS.find((command) => exists(command.split(" ")[0]));
  return found ? `Run: ${sudo()}${found} ${name}` : `Install the package ${name}.`;
}

/** Kernel settings that forbid user namespaces, each with the value that forbids them and one that allows them. */
const SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
];

function remedyForRefusal(): string {
  if (["/.dockerenv", "/run/.containerenv"].some((path) => existsSync(path)))
    return "This is a container. If it is isolated already, set the sandbox option to trust. Otherwise start it with: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
  for (const [name = "", forbidding, allowing] of SETTINGS)
    if (readTextOrEmpty(`/proc/sys/${name.replace(".", "/")}`).trim() === forbidding)
      return `Allow user namespaces. Run: ${sudo()}sysctl -w ${name}=${allowing}`;
  return "It needs Linux 5.11 or later (on Windows, WSL 2), with user namespaces allowed and a bwrap that is not setuid.";
}
