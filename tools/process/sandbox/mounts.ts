import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { digestOf } from "../../../src/workspace/digest.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { onDisk, statsOf } from "./disk.ts";
import type { LaunchOptions, Masks, SandboxView } from "./types.ts";
import { shownIn } from "./view.ts";

export interface Overlay {
  readonly target: string;
  /** From the bottom up. */
  readonly lower: readonly string[];
  /** Without these it is read-only. */
  readonly writable?: { readonly upper: string; readonly work: string };
}

/** One thing to put at a path of the sandbox. */
export type Mount = { readonly target: string; readonly args: readonly string[] } | Overlay;

/** These are so large that a fresh overlay's cold caches would slow every command. */
const BOUND = /^\/(usr|s?bin|lib\w*|sys\/.*|nix\/store|gnu\/store|snap)$/;

export const cacheIn = ({ home }: SandboxView): string => (home === "/" ? "/var/cache" : join(home, ".cache"));

/** In the order in which they must be made: a folder before what lies in it. */
export function mountsFor(launch: LaunchOptions): { mounts: Mount[]; planted: string[] } {
  const { view, masks, scratch, homeFiles } = launch;
  const { overlaid, bound } = sortShown(view, masks);
  const shown = [...overlaid, ...bound];

  // These are folders on the disk and not tmpfs, so that what a command leaves in them can be named.
  const own = ["/tmp", "/var/tmp", view.home].filter((folder) => folder !== "/" && !shown.includes(folder));
  for (const folder of own) mkdirSync(join(scratch, "files", folder), { recursive: true });
  for (const [name, text] of homeFiles) {
    mkdirSync(dirname(join(scratch, "files", view.home, name)), { recursive: true });
    writeFileSync(join(scratch, "files", view.home, name), text);
  }
  const links = [...view.aliases]
    .filter(([name, real]) => name !== real && !shown.some((folder) => isWithin(folder, name)))
    .filter(([name], _, all) => !all.some(([other]) => other !== name && isWithin(other, name)));

  const innermostFirst = shown.toSorted((a, b) => b.length - a.length);
  const isBound = (path: string): boolean => bound.includes(innermostFirst.find((it) => isWithin(it, path)) ?? "");
  const mounts = [
    mount("/proc", "--proc"),
    mount("/dev", "--dev"),
    mount("/run", "--tmpfs"),
    ...own.map((folder) => mount(folder, "--bind", join(scratch, "files", folder))),
    ...cacheMounts(launch, [...shown, ...links.map(([name]) => name)]),
    ...links.map(([name, real]) => mount(name, "--symlink", real)),
    ...bound.map((path) => mount(path, "--ro-bind", path)),
    ...overlaid.map((path) => overlayOf(path, launch)),
    ...masks.folders.map((folder) => mount(folder, "--tmpfs")),
    ...coversFor(masks, isBound),
  ];
  const planted = [
    ...[...homeFiles.keys()].map((name) => join(view.home, name)),
    ...mounts.map(({ target }) => target),
  ];
  return { mounts: mounts.sort((a, b) => a.target.length - b.target.length), planted };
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

/** A read-only bind has no layer for the masks, and unlike an overlay it leaves sockets connected. So each gets a mount. */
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

function overlayOf(target: string, { view, masks, scratch, layersOf = scratch }: LaunchOptions): Overlay {
  const lower = [target, ...(statsOf(masks.layer + target)?.isDirectory() ? [masks.layer + target] : [])];
  const folder = (path: string): string => mkdirSync(path, { recursive: true }) ?? path;
  // The kernel wants two layers at least.
  if (view.system.includes(target))
    return { target, lower: lower[1] ? lower : [folder(join(scratch, "empty")), target] };
  const upper = folder(join(layersOf, `upper-${digestOf(target).slice(0, 12)}`));
  chmodSync(upper, statSync(target).mode | 0o700);
  return { target, lower, writable: { upper, work: mkdtempSync(join(scratch, "work")) } };
}

/**
 * The cache, and a tmpfs over each of its entries below which something else is mounted.
 * An earlier command may have left a symlink there, which must not decide where a mount goes.
 */
function cacheMounts({ view, cache }: LaunchOptions, targets: readonly string[]): Mount[] {
  const inside = cacheIn(view);
  const names = new Set(
    targets.flatMap((path) => (isWithin(inside, path) && path.slice(inside.length + 1).split("/")[0]) || []),
  );
  for (const name of names) {
    if (!statsOf(join(cache, name))?.isDirectory()) rmSync(join(cache, name), { force: true });
    mkdirSync(join(cache, name), { recursive: true });
  }
  return [
    { target: inside, args: ["--bind", cache, inside] },
    ...[...names].map((name) => ({ target: join(inside, name), args: ["--tmpfs", join(inside, name)] })),
  ];
}

const unescaped = (field: string): string =>
  field.replace(/\\([0-7]{3})/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 8)));
