import { mkdtempSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { groupBy } from "../../../src/contract/collections.ts";
import { onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { displayPath, isWithin } from "../../../src/workspace/identity.ts";
import { isSourceCode } from "../../../src/workspace/secrets.ts";
import { MIXED_SETTINGS, withoutCredentials } from "./credentials.ts";
import { GitMasker, gitStamp, type StandIn } from "./git-masks.ts";
import {
  HiddenFiles,
  type HidingRules,
  hardLinkSearch,
  hidingRules,
  INSTALLED,
  systemSecrets,
} from "./hidden-files.ts";
import { isAtOrBelow, isFolderAt, isWithinAny, makeFolders, stampOf } from "./paths.ts";
import { changedAmong, repositoryAt, topOf } from "./repository.ts";
import { removeSoon, type Scratch } from "./scratch.ts";
import { type HiddenFile, type Masks, PLACEHOLDER, type SandboxView } from "./types.ts";
import { isInView, ownFoldersOf, shownIn } from "./view.ts";

/** Each hidden folder of the project needs a mount. Any further ones, and those elsewhere, become placeholder files. */
const MAX_FOLDERS = 200;
/** A layer is rebuilt after this time, because /tmp cleaners delete old files and would uncover the secrets. */
const LAYER_LIFE_MS = 3_600_000;

/** Keeps the masks of one view up to date with the disk. */
export class MaskTracker {
  /** The search of the project. */
  readonly project: HiddenFiles;
  readonly #view: SandboxView;
  readonly #scratch: Scratch;
  readonly #hasOverlays: boolean;
  readonly #rules: HidingRules;
  readonly #searches: readonly HiddenFiles[];
  readonly #system: ReadonlyMap<string, string>;
  readonly #git = new Map<string, GitMasker>();
  readonly #otherNamesOf: (hidden: readonly string[]) => Promise<string[]>;
  #latest: { key: string; masks: Masks } | undefined;
  #listedByGit: { key: string; paths: Promise<string[][]> } | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<Masks> | undefined;

  constructor(view: SandboxView, scratch: Scratch, { hasOverlays }: { hasOverlays: boolean }) {
    const { denied } = view.options;
    this.#view = view;
    this.#scratch = scratch;
    this.#hasOverlays = hasOverlays;
    this.#rules = hidingRules(view);
    this.#otherNamesOf = hardLinkSearch(view, this.#rules);
    const own = ownFoldersOf(view);
    const deniedElsewhere = (denied?.starts ?? [])
      .flatMap((start) => (isInView(view, start) ? [start] : shownIn(view).filter((folder) => isWithin(start, folder))))
      .filter((start) => !isWithinAny(["/sys", ...own], start));
    const onlyDenied = { ...this.#rules, file: (path: string) => !!denied?.has(path), isShownByUser: () => true };
    this.project = new HiddenFiles(view.root, this.#rules);
    this.#searches = [
      ...own.map((top) => (top === view.root ? this.project : new HiddenFiles(top, this.#rules))),
      ...[...new Set(deniedElsewhere)].map((top) => new HiddenFiles(top, onlyDenied)),
    ];
    // Git lists the project's commits while the other searches run.
    if (repositoryAt(view.root)) this.#gitOf(view.root).readAhead();
    this.#system = systemSecrets(view);
  }

  /** Whether this path is hidden by a rule, or is a secret that the user has not chosen to show. */
  hides(real: string): boolean {
    if (isWithinAny([...this.#system.keys()], real)) return true;
    if (isFolderAt(real)) return this.#rules.folder(real);
    return this.#rules.file(real) || (this.#view.secrets.has(real) && !this.#rules.isShownByUser(real));
  }

  /** Returns the masks for the current state of the disk. Commands that start together share one search. */
  current(): Promise<Masks> {
    this.#next ??= this.#running.then(() => {
      this.#next = undefined;
      return this.#update();
    });
    this.#running = this.#next.catch(() => {});
    return this.#next;
  }

  /** Lists what these masks hide in the user's own folders, with the facts that decide whether a result names it. */
  async describe({ hidden, layer, repositories }: Masks): Promise<HiddenFile[]> {
    const { root, extra, options } = this.#view;
    const paths = hidden.filter((path) => isWithinAny([root, ...extra], path) && !path.endsWith("/.git"));
    // New masks get a new layer, so its name also stands for the state of git. A folder's time says too little.
    const key = layer + stampOf(paths);
    if (this.#listedByGit?.key !== key || paths.some(isFolderAt)) {
      const byRepository = [...groupBy(paths, (path) => topOf(repositories, path))];
      const lists = byRepository.map(([top, own]) => (top ? changedAmong(top, own).catch(() => []) : []));
      this.#listedByGit = { key, paths: Promise.all(lists) };
    }
    const changed = new Set((await this.#listedByGit.paths).flat());
    return paths.map((path) => {
      const isOwn = !INSTALLED.test(displayPath(root, path));
      const isCode = isOwn && isSourceCode(path) && !options.denied?.has(path);
      return { path, isOwn: isOwn && !MIXED_SETTINGS.test(path), isCode, isChanged: changed.has(path) };
    });
  }

  close(): void {
    for (const search of this.#searches) search.watch.close();
  }

  async #update(): Promise<Masks> {
    const searched = await Promise.all(this.#searches.map((search) => search.current()));
    const found = [this.#system, ...searched].flatMap((findings) => [...findings]);
    const pathsOf = (wanted: string): string[] => found.flatMap(([path, kind]) => (kind === wanted ? path : []));
    const files = new Set([...pathsOf("file"), ...(await this.#otherNamesOf(pathsOf("file")))]);
    const [folders, sockets] = [new Set(pathsOf("folder")), pathsOf("socket")];
    const settings = [...files].filter((path) => MIXED_SETTINGS.test(path) && this.#mayShowCleaned(path));
    const cleaned = new Map(settings.map((path) => [path, withoutCredentials(path)]));
    const tops = pathsOf("git").map((path) => dirname(path));
    const repositories = tops.sort((a, b) => b.length - a.length).flatMap((top) => repositoryAt(top) ?? []);
    const state = [[...files].sort(), [...folders].sort(), [...cleaned], tops, repositories.map(gitStamp)];
    const key = JSON.stringify([state, Math.floor(Date.now() / LAYER_LIFE_MS)]);
    if (this.#latest?.key === key) return { ...this.#latest.masks, sockets };

    const ofGit: StandIn[][] = [];
    let hidesGit = false;
    for (const repository of repositories) {
      const own = [...files, ...folders].filter((path) => topOf(tops, path) === repository.top);
      const masks = await this.#gitOf(repository.top).masksFor(repository, own.sort(), files);
      for (const path of masks?.fixtures ?? []) files.delete(path);
      if (!masks || (masks.holdsSecrets && !this.#hasOverlays)) {
        folders.add(repository.gitFolder).add(repository.commonFolder);
        hidesGit = true;
      } else if (this.#hasOverlays) ofGit.push(masks.standIns);
    }
    const standIns = [...files].map((path): StandIn => [path, cleaned.get(path) ?? PLACEHOLDER]);
    const layer = this.#writeLayer([...standIns, ...ofGit.flat()], [...folders]);
    const masks = { ...layer, sockets, repositories: tops, hidesGit, hidden: [...files, ...folders].sort() };
    const former = this.#latest?.masks.layer;
    if (former) this.#scratch.afterRuns(() => removeSoon([former]));
    this.#latest = { key, masks };
    return masks;
  }

  /** A symlink may lead anywhere, and /etc keeps some files from all but root. */
  #mayShowCleaned(path: string): boolean {
    const stats = statsOf(path);
    const isReadable = stats?.isFile() && (!path.startsWith("/etc/") || (stats.mode & 0o4) !== 0);
    return !!isReadable && !this.#view.options.denied?.has(path);
  }

  #gitOf(top: string): GitMasker {
    const masker = this.#git.get(top) ?? new GitMasker(top, this.#view, this.#rules, this.#scratch.path);
    this.#git.set(top, masker);
    return masker;
  }

  /** A layer must not change while a command has it mounted, so each set of masks gets a new one. */
  #writeLayer(standIns: readonly StandIn[], folders: readonly string[]): Pick<Masks, "layer" | "files" | "folders"> {
    const view = this.#view;
    const layer = mkdtempSync(join(this.#scratch.path, "masks-"));
    const hidden = new Set(folders.filter((folder) => isInView(view, folder) && statsOf(folder)));
    const isInside = (path: string): boolean => isAtOrBelow(hidden, dirname(path));
    const outermost = [...hidden].filter((folder) => !isInside(folder));
    // Git has to see a folder where one was, or a rule such as `data/` would no longer ignore it.
    const mounted = outermost.filter((it) => isWithin(view.root, it) && it.isWellFormed()).slice(0, MAX_FOLDERS);
    const contents = new Map(standIns.filter(([path]) => !isInside(path)));
    for (const folder of outermost) if (!mounted.includes(folder)) contents.set(folder, PLACEHOLDER);
    for (const [path, content] of contents) {
      makeFolders(layer, dirname(layer + path), "");
      writeFileSync(onDisk(layer + path), content);
      // Git trusts an index only for the files that are older than it.
      if (basename(path) === "index" && content !== PLACEHOLDER)
        utimesSync(layer + path, new Date(), Math.floor(statSync(path).mtimeMs / 1000));
    }
    return { layer, files: [...contents.keys()], folders: mounted };
  }
}
