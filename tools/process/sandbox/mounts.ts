import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { digestOf } from "../../../src/workspace/digest.ts";
import { onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { FOLDER_MARK } from "./mask-layer.ts";
import { layerOf, makeFolders } from "./private-cache.ts";
import type { LaunchOptions, Masks, SandboxView } from "./types.ts";
import { isInView, shownIn } from "./view.ts";

export interface Overlay {
  readonly target: string;
  /** The read-only layers, from the bottom up. */
  readonly lower: readonly string[];
  /** The folders that take the writes. Without them the overlay is read-only. */
  readonly writable?: { readonly upper: string; readonly work: string };
}

/** One thing to put at a path of the sandbox. */
export type Mount = { readonly target: string; readonly args: readonly string[] } | Overlay;

/** These folders are bound read-only. They are so large that a fresh overlay's cold caches would slow every command. */
const BOUND = /^\/(usr|s?bin|lib\w*|sys\/.*|nix\/store|gnu\/store|snap)$/;

/** Lists the mounts in the order in which they must be made: each folder before its contents. */
export function mountsFor(launch: LaunchOptions): { mounts: Mount[]; provided: string[] } {
  const { view, masks, scratch } = launch;
  const { overlaid, bound } = sortShown(view, masks);
  const shown = [...overlaid, ...bound];

  // These are real folders rather than tmpfs, so that we can list what the command leaves in them.
  const own = ["/tmp", "/var/tmp", view.home, ...(launch.mayBeApplied ? ["/dev/shm"] : [])].filter(
    (folder) => folder !== "/" && !shown.includes(folder),
  );
  for (const folder of own) mkdirSync(join(scratch, "files", folder), { recursive: true });
  const settings = [...launch.settings].filter(([path, text]) => text !== "" && !isInView(view, path));
  for (const [path, text] of settings) {
    mkdirSync(dirname(join(scratch, "files", path)), { recursive: true });
    writeFileSync(join(scratch, "files", path), text);
  }
  const settingsPaths = settings.map(([path]) => path);
  const links = [...view.aliases]
    .filter(([name, real]) => name !== real && !shown.some((folder) => isWithin(folder, name)))
    .filter(([name], _, all) => !all.some(([other]) => other !== name && isWithin(other, name)))
    .filter(([name]) => !settingsPaths.some((path) => isWithin(name, path)));

  const innermostFirst = shown.toSorted((a, b) => b.length - a.length);
  const isBound = (path: string): boolean => bound.includes(innermostFirst.find((it) => isWithin(it, path)) ?? "");
  const mounts = [
    mount("/proc", "--proc"),
    mount("/dev", "--dev"),
    mount("/run", "--tmpfs"),
    ...own.map((folder) => mount(folder, "--bind", join(scratch, "files", folder))),
    ...settingsPaths
      .filter((path) => !own.some((folder) => isWithin(folder, path)))
      .map((path) => mount(path, "--ro-bind", join(scratch, "files", path))),
    ...(isInView(view, view.cacheHome) ? [] : [cacheHomeOverlay(launch, [...shown, ...links.map(([name]) => name)])]),
    ...links.map(([name, real]) => mount(name, "--symlink", real)),
    ...bound.map((path) => mount(path, "--ro-bind", path)),
    ...overlaid.map((path) => overlayOf(path, launch)),
    ...masks.folders.map((folder) => mount(folder, "--tmpfs")),
    ...(launch.mayBeApplied ? masks.folders : []).map((folder) => mount(join(folder, FOLDER_MARK), "--dir")),
    ...coversFor(masks, isBound),
  ];
  const provided = [...settingsPaths, ...mounts.map(({ target }) => target)];
  return { mounts: mounts.sort((a, b) => a.target.length - b.target.length), provided };
}

const mount = (target: string, ...args: string[]): Mount => ({ target, args: [...args, target] });

/**
 * The kernel refuses an overlay of a folder that has a mount below it, so such a folder is bound read-only.
 * The mounts below the project, such as a volume for node_modules, get overlays of their own.
 */
function sortShown(view: SandboxView, masks: Masks): { overlaid: string[]; bound: string[] } {
  const points = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) => unescaped(line.split(" ")[4] ?? ""));
  const isHidden = (path: string): boolean => [...masks.files, ...masks.folders].some((it) => isWithin(it, path));
  const below = points.filter((point) => isWithin(view.root, point));
  const paths = [...new Set([...shownIn(view), ...below])].filter(
    (path) => statsOf(path) && (path === view.root || !isHidden(path)),
  );
  const canOverlay = (path: string): boolean =>
    !BOUND.test(path) &&
    !!statsOf(path)?.isDirectory() &&
    !points.some((point) => point !== path && isWithin(path, point));
  const overlaid = paths.filter(canOverlay);
  return { overlaid, bound: paths.filter((path) => !overlaid.includes(path)) };
}

/** Mounts over each secret and socket under a read-only bind, which has no mask layer and leaves sockets connected. */
function coversFor({ files, layer, sockets }: Masks, isBound: (path: string) => boolean): Mount[] {
  const listening = readFileSync("/proc/net/unix", "utf8").match(/(?<=\d )\/.*/g) ?? [];
  const allSockets = [...sockets, ...[...new Set(listening)].map((path) => identify("/", path).real)];
  const present = (paths: readonly string[]): string[] =>
    [...new Set(paths)].filter((path) => isBound(path) && existsSync(onDisk(path)));
  return [
    ...present(files).map((path) =>
      statsOf(path)?.isDirectory() ? mount(path, "--tmpfs") : mount(path, "--ro-bind", layer + path),
    ),
    ...present(allSockets).map((path) => mount(path, "--ro-bind", "/dev/null")),
  ];
}

function overlayOf(target: string, launch: LaunchOptions): Overlay {
  const { view, masks, cache, scratch, layersOf = scratch } = launch;
  const builds = launch.mayBeApplied && target === view.root ? [] : [layerOf(cache, target)];
  const lower = [target, ...[...builds, masks.layer + target].filter((it) => statsOf(it)?.isDirectory())];
  const folder = (path: string): string => mkdirSync(path, { recursive: true }) ?? path;
  // A read-only overlay needs at min two layers.
  if (view.system.includes(target))
    return { target, lower: lower[1] ? lower : [folder(join(scratch, "empty")), target] };
  const upper = folder(join(layersOf, `upper-${digestOf(target).slice(0, 12)}`));
  chmodSync(upper, statSync(target).mode | 0o700);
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
    if (!statsOf(inLayer)?.isDirectory()) rmSync(inLayer, { force: true });
  }
  const [upper = "", work = ""] = ["cache", "work"].map((name) => mkdtempSync(join(scratch, name)));
  return { target, lower: [layer], writable: { upper, work } };
}

const unescaped = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)));
