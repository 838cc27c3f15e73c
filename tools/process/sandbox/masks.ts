import { dirname } from "node:path";
import { statsOf } from "../../../src/workspace/disk.ts";
import { displayPath, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, isSourceCode } from "../../../src/workspace/secrets.ts";
import { MIXED_SETTINGS, withoutCredentials } from "./credentials.ts";
import { GitMasker, gitStamp, type PathKind } from "./git-masks.ts";
import {
  type Findings,
  HiddenFiles,
  type HidingRules,
  hardLinksTo,
  hasOtherNames,
  hidingRules,
  isSecretInPackage,
  linkedHomeSecrets,
  systemSecrets,
} from "./hidden-files.ts";
import { PLACEHOLDER, writeLayer } from "./mask-layer.ts";
import { isFolderAt, isWithinAny, stampOf } from "./paths.ts";
import { changedAmong, repositoryAt, topOf } from "./repository.ts";
import { removeSoon, type Scratch } from "./scratch.ts";
import type { HiddenFile, Masks, SandboxView } from "./types.ts";
import { isInView, ownFoldersOf, shownIn } from "./view.ts";

const DEPENDENCY = /(^|\/)(node_modules|site-packages)\//;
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
  readonly #system: Findings;
  readonly #git = new Map<string, GitMasker>();
  #hiddenFiles = new Set<string>();
  #latest: { key: string; masks: Masks } | undefined;
  #listedByGit: { key: string; paths: Promise<Set<string>> } | undefined;
  #hardLinks: { key: string; paths: string[] } = { key: "", paths: [] };
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<Masks> | undefined;

  constructor(view: SandboxView, scratch: Scratch, { hasOverlays }: { hasOverlays: boolean }) {
    const { denied } = view.options;
    this.#view = view;
    this.#scratch = scratch;
    this.#hasOverlays = hasOverlays;
    this.#rules = hidingRules(view);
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
    if (repositoryAt(view.root)) this.#gitOf(view.root);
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
    if (this.#listedByGit?.key !== key || paths.some(isFolderAt))
      this.#listedByGit = { key, paths: changedAmong(repositories, paths) };
    const changed = await this.#listedByGit.paths;
    return paths.map((path) => {
      const isOwn = !DEPENDENCY.test(displayPath(root, path));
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
    const tops = pathsOf("git")
      .map(dirname)
      .sort((a, b) => b.length - a.length);
    const repositories = tops.flatMap((top) => repositoryAt(top) ?? []);
    const period = Math.floor(Date.now() / LAYER_LIFE_MS);
    const key = JSON.stringify([
      [...files].sort(),
      [...folders].sort(),
      [...cleaned],
      repositories.map(gitStamp),
      tops,
      period,
    ]);
    if (this.#latest?.key === key) return { ...this.#latest.masks, sockets };

    this.#hiddenFiles = files;
    const ofGit: [string, string | Buffer][][] = [];
    let hidesGit = false;
    for (const repository of repositories) {
      const own = [...files, ...folders].filter((path) => topOf(tops, path) === repository.top);
      const masks = await this.#gitOf(repository.top).masksFor(repository, own.sort(), this.#scratch.path);
      for (const path of masks?.fixtures ?? []) files.delete(path);
      if (!masks || (masks.holdsSecrets && !this.#hasOverlays)) {
        folders.add(repository.gitFolder).add(repository.commonFolder);
        hidesGit = true;
      } else if (this.#hasOverlays) ofGit.push([...masks.replaced]);
    }
    const standIns = [...files].map((path) => [path, cleaned.get(path) ?? PLACEHOLDER] as const);
    const layer = writeLayer(new Map([...standIns, ...ofGit.flat()]), folders, this.#view, this.#scratch.path);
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

  /** Finds the hard links to secrets. It searches only when a secret's links have changed. */
  async #otherNamesOf(hidden: readonly string[]): Promise<string[]> {
    // Package managers link their stores into the project.
    const linked = hidden.filter((path) => !DEPENDENCY.test(path) && hasOtherNames(path));
    linked.push(...linkedHomeSecrets(this.#view));
    if (linked.length === 0) return [];
    // A new link or a renamed one changes the file's time, and a renamed folder makes a known link vanish.
    if (stampOf([...linked, ...this.#hardLinks.paths]) !== this.#hardLinks.key) {
      const paths = await hardLinksTo(linked, this.#view);
      this.#hardLinks = { key: stampOf([...linked, ...paths]), paths };
    }
    return this.#hardLinks.paths.filter((path) => !this.#rules.isShownByUser(path));
  }

  #gitOf(top: string): GitMasker {
    const { options, secrets } = this.#view;
    const kindOf = (path: string): PathKind => {
      const real = `${top}/${path}`;
      if (options.denied?.has(real)) return "denied";
      const isSecret = secrets.hasName(real) || this.#hiddenFiles.has(real);
      if (!isSecret && isSourceCode(path)) return "shown";
      const isInstalled = DEPENDENCY.test(path) && !isSecretInPackage(real);
      if (this.#rules.isShownByUser(real) || isExampleOrFixture(path) || isInstalled) return "shown";
      const isSecretByContents = isSecret && (isSourceCode(path) || MIXED_SETTINGS.test(real));
      return secrets.hasName(real) || isSecretByContents ? "secret" : "ordinary";
    };
    const masker = this.#git.get(top) ?? new GitMasker(top, kindOf, options.denied);
    this.#git.set(top, masker);
    return masker;
  }
}
