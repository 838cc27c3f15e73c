import { groupBy } from "../../../src/contract/group-by.ts";
import { statsOf } from "../../../src/workspace/disk.ts";
import { displayPath, identify, isWithin } from "../../../src/workspace/identity.ts";
import { isExampleOrFixture, isSourceCode, type Secrets } from "../../../src/workspace/secrets.ts";
import { SYSTEM_PATH } from "../environment.ts";
import { recordsOf } from "../quiet-git.ts";
import { holdsCredentials, MIXED_SETTINGS, withoutCredentials } from "./credentials.ts";
import type { Observer } from "./folder-watch.ts";
import { GitHistory, type PathKind } from "./git-history.ts";
import { type GitMasks, gitMasksFor, gitStamp } from "./git-masks.ts";
import {
  HiddenFiles,
  type HiddenPaths,
  type HidingRules,
  hasOtherNames,
  isSecretInPackage,
  linkedHomeSecrets,
  systemSecrets,
} from "./hidden-files.ts";
import { writeLayer } from "./mask-layer.ts";
import { changedAmong, type Repository, repositoryAt } from "./repository.ts";
import type { Scratch } from "./scratch.ts";
import type { Masks, SandboxOptions, SandboxView } from "./types.ts";
import { isInView, shownIn } from "./view.ts";

const DEPENDENCY = /(^|\/)(node_modules|site-packages)\//;
/** A layer is rebuilt after this time, because /tmp cleaners delete old files and would uncover the secrets. */
const LAYER_LIFE_MS = 3_600_000;

export interface CurrentMasks extends Masks {
  /** The top folders of the visible repositories, innermost first. */
  readonly repositories: readonly string[];
  /** The secrets and denied paths. Git's files that only have their credentials removed are not listed. */
  readonly hidden: readonly string[];
  /** Some repository's history could not be shown safely, so its git folder is among `folders`. */
  readonly hidesGit: boolean;
}

/** A file or folder of the project, or of `sandbox.read`, that commands do not see. */
export interface HiddenFile {
  readonly path: string;
  /** It is the user's own, and hidden whole. Installed files and settings that only lost their credentials are not. */
  readonly isOwn: boolean;
  /** It is source code that was taken for a secret. */
  readonly isCode: boolean;
  /** Outside the sandbox, git would list it as changed. */
  readonly isChanged: boolean;
}

interface MaskOptions extends Pick<SandboxOptions, "denied" | "read"> {
  readonly view: SandboxView;
  readonly secrets: Secrets;
  readonly hasOverlays: boolean;
  /** Where the layers are made. */
  readonly scratch: Scratch;
}

/** A repository's history, and the masks that were last made for it. `key` stands for the state in which it was. */
interface KnownOfGit {
  readonly history: GitHistory;
  readonly key?: string;
  readonly masks?: GitMasks;
}

/** Keeps the masks of one view up to date with the disk. */
export class MaskTracker {
  readonly #options: MaskOptions;
  readonly #rules: HidingRules;
  readonly #searches: readonly HiddenFiles[];
  readonly #system: Pick<HiddenPaths, "files" | "folders">;
  readonly #git = new Map<string, KnownOfGit>();
  #hiddenFiles: ReadonlySet<string> = new Set();
  #latest: { key: string; at: number; masks: CurrentMasks } | undefined;
  #listedByGit: { key: string; paths: Promise<string[][]> } | undefined;
  #hardLinks: { key: string; paths: string[] } = { key: "", paths: [] };
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<CurrentMasks> | undefined;

  constructor(options: MaskOptions) {
    const { view, secrets, denied, read = [] } = options;
    this.#options = options;
    // Naming a secret in sandbox.read shows it. Naming the folder that it lies in does not.
    const named = read.map((path) => identify("/", path).real);
    const opened = named.filter((path) => secrets.hasFolder(path));
    const isShownByUser = (path: string): boolean =>
      named.includes(path) || opened.some((folder) => isWithin(folder, path));
    this.#rules = {
      file: (path) =>
        !!denied?.has(path) || ((secrets.hasName(path) || holdsCredentials(path)) && !isShownByUser(path)),
      // We hide a whole folder if the rules deny two made-up files at different depths in it.
      folder: (path) =>
        (secrets.hasFolder(path) && !isShownByUser(path)) ||
        (!!denied?.has(`${path}/_`) && denied.has(`${path}/a/b.c`)),
      isShownByUser,
      searchAlways: [view.workspace, ...(denied?.starts ?? [])],
    };
    const own = [view.root, ...view.extra, ...view.searched];
    const deniedElsewhere = (denied?.starts ?? [])
      .flatMap((start) => (isInView(view, start) ? [start] : shownIn(view).filter((folder) => isWithin(start, folder))))
      .filter((start) => !isWithin("/sys", start) && !own.some((folder) => isWithin(folder, start)));
    const onlyDenied = { ...this.#rules, file: (path: string) => !!denied?.has(path), isShownByUser: () => true };
    this.#searches = [
      ...own.map((top) => new HiddenFiles(top, this.#rules)),
      ...[...new Set(deniedElsewhere)].map((top) => new HiddenFiles(top, onlyDenied)),
    ];
    if (repositoryAt(view.root)) this.#gitOf(view.root).history.readAhead();
    this.#system = systemSecrets(view, secrets);
    for (const folder of secrets.ownFolders) if (isInView(view, folder)) this.#system.folders.add(folder);
  }

  /** Whether this path is hidden by a rule, or is a secret that the user has not chosen to show. */
  hides(real: string): boolean {
    const { secrets } = this.#options;
    if (this.#system.files.has(real) || [...this.#system.folders].some((folder) => isWithin(folder, real))) return true;
    if (statsOf(real)?.isDirectory()) return this.#rules.folder(real);
    return this.#rules.file(real) || (secrets.has(real) && !this.#rules.isShownByUser(real));
  }

  /** Returns the masks for the current state of the disk. Commands that start together share one search. */
  current(): Promise<CurrentMasks> {
    this.#next ??= this.#running.then(() => {
      this.#next = undefined;
      return this.#update();
    });
    this.#running = this.#next.catch(() => {});
    return this.#next;
  }

  /** Lists what these masks hide in the user's own folders, with the facts that decide whether a result names it. */
  async describe({ hidden, layer, repositories }: CurrentMasks): Promise<HiddenFile[]> {
    const { view, denied } = this.#options;
    const paths = hidden.filter(
      (path) => [view.root, ...view.extra].some((folder) => isWithin(folder, path)) && !path.endsWith("/.git"),
    );
    const isFolder = (path: string): boolean => !!statsOf(path)?.isDirectory();
    // New masks get a new layer, so its name also stands for the state of git. A folder's time says too little.
    const key = JSON.stringify([layer, paths.map((path) => (isFolder(path) ? Math.random() : statsOf(path)?.ctimeMs))]);
    if (this.#listedByGit?.key !== key) {
      const byRepository = groupBy(paths, (path) => repositories.find((top) => isWithin(top, path)));
      const lists = [...byRepository].map(([top, own]) =>
        top === undefined ? [] : changedAmong(top, own).catch(() => []),
      );
      this.#listedByGit = { key, paths: Promise.all(lists) };
    }
    const changed = new Set((await this.#listedByGit.paths).flat());
    return paths.map((path) => {
      const isOwn = !DEPENDENCY.test(displayPath(view.root, path));
      return {
        path,
        isOwn: isOwn && !MIXED_SETTINGS.test(path),
        isCode: isOwn && isSourceCode(path) && !denied?.has(path),
        isChanged: changed.has(path),
      };
    });
  }

  /** Follows what others do in the project, whose search comes first, until `stop` is called. */
  observe(): Observer {
    return this.#searches[0]?.observe() ?? { mayHaveVanished: () => true, stop() {} };
  }

  close(): void {
    for (const search of this.#searches) search.close();
  }

  async #update(): Promise<CurrentMasks> {
    const { view, denied } = this.#options;
    const found = await Promise.all(this.#searches.map((search) => search.current()));
    const files = new Set([this.#system, ...found].flatMap((it) => [...it.files]));
    const folders = new Set([this.#system, ...found].flatMap((it) => [...it.folders]));
    for (const path of await this.#otherNamesOf([...files])) files.add(path);
    const settings = [...files].filter(
      (path) => MIXED_SETTINGS.test(path) && !denied?.has(path) && this.#mayRead(path),
    );
    const sockets = found.flatMap((it) => [...it.sockets]);
    const tops = found.flatMap((it) => [...it.repositories]).sort((a, b) => b.length - a.length);
    const repositories = tops.flatMap((top) => repositoryAt(top) ?? []);
    const key = JSON.stringify([
      [...files].sort(),
      [...folders].sort(),
      settings.map((path) => withoutCredentials(path)),
      repositories.map((it) => it.top + gitStamp(it)),
    ]);
    if (this.#latest?.key === key && Date.now() - this.#latest.at < LAYER_LIFE_MS)
      return { ...this.#latest.masks, sockets };

    this.#hiddenFiles = files;
    const replaced = new Map<string, string | Buffer>();
    let hidesGit = false;
    for (const repository of repositories) {
      const hidden = [...files, ...folders].filter(
        (path) => tops.find((top) => isWithin(top, path)) === repository.top,
      );
      const masks = await this.#gitMasks(repository, hidden.sort());
      for (const path of masks?.fixtures ?? []) files.delete(path);
      if (!masks || (masks.holdsSecrets && !this.#options.hasOverlays)) {
        folders.add(repository.gitFolder).add(repository.commonFolder);
        hidesGit = true;
      } else if (this.#options.hasOverlays) for (const [path, content] of masks.replaced) replaced.set(path, content);
    }
    const hidden = [...files, ...folders].sort();
    for (const path of settings) if (files.delete(path)) replaced.set(path, withoutCredentials(path));
    const masks = {
      ...writeLayer({ files, folders, replaced }, view, this.#options.scratch.path),
      sockets,
      repositories: tops,
      hidesGit,
      hidden,
    };
    if (this.#latest) this.#options.scratch.retire(this.#latest.masks.layer);
    this.#latest = { key, at: Date.now(), masks };
    return masks;
  }

  /** A symlink may lead anywhere, and /etc keeps some files from all but root. */
  #mayRead(path: string): boolean {
    const stats = statsOf(path);
    return !!stats?.isFile() && (!path.startsWith("/etc/") || (stats.mode & 0o4) !== 0);
  }

  /** Finds the hard links to secrets in the user's own folders. It searches only when a secret's links have changed. */
  async #otherNamesOf(hidden: readonly string[]): Promise<string[]> {
    const { view, secrets } = this.#options;
    // Package managers link their stores into the project.
    const linked = [
      ...hidden.filter((path) => !DEPENDENCY.test(path) && hasOtherNames(path)),
      ...linkedHomeSecrets(view, secrets),
    ];
    // A new link or a renamed one changes the file's time, and a renamed folder makes a known link vanish.
    const key = JSON.stringify([...linked, ...this.#hardLinks.paths].map((path) => [path, statsOf(path)?.ctimeMs]));
    if (linked.length === 0 || key === this.#hardLinks.key) return linked.length === 0 ? [] : this.#hardLinks.paths;
    const { execa } = await import("../execa.ts");
    const tests = linked.flatMap((path) => ["-o", "-inum", `${statsOf(path)?.ino}`]).slice(1);
    const args = [view.root, ...view.extra, ...view.searched, "-type", "f", "(", ...tests, ")", "-print0"];
    const { stdout } = await execa("find", args, { env: { PATH: SYSTEM_PATH }, stdin: "ignore", reject: false });
    const inodes = new Set(linked.map((path) => identify("/", path).inode));
    const paths = recordsOf(stdout).filter(
      (path) => inodes.has(identify("/", path).inode) && !this.#rules.isShownByUser(path),
    );
    this.#hardLinks = {
      key: JSON.stringify([...linked, ...paths].map((path) => [path, statsOf(path)?.ctimeMs])),
      paths,
    };
    return paths;
  }

  /** Returns undefined if the repository's history holds a denied path. */
  async #gitMasks(repository: Repository, hidden: readonly string[]): Promise<GitMasks | undefined> {
    const { denied, scratch } = this.#options;
    const key = JSON.stringify([gitStamp(repository), hidden]);
    const { history, ...known } = this.#gitOf(repository.top);
    if (known.key === key) return known.masks;
    await history.update();
    const mayShow = (real: string): boolean => hidden.includes(real) && !denied?.has(real);
    const masks = history.holdsDeniedPath
      ? undefined
      : await gitMasksFor(repository, history, hidden, mayShow, scratch.path);
    this.#git.set(repository.top, { key, masks, history });
    return masks;
  }

  #gitOf(top: string): KnownOfGit {
    const { denied, secrets } = this.#options;
    const kindOf = (path: string): PathKind => {
      const real = `${top}/${path}`;
      if (denied?.has(real)) return "denied";
      const isSecret = secrets.hasName(real) || this.#hiddenFiles.has(real);
      if (!isSecret && isSourceCode(path)) return "shown";
      const isInstalled = DEPENDENCY.test(path) && !isSecretInPackage(real);
      if (this.#rules.isShownByUser(real) || isExampleOrFixture(path) || isInstalled) return "shown";
      return secrets.hasName(real) || (isSecret && (isSourceCode(path) || MIXED_SETTINGS.test(real)))
        ? "secret"
        : "ordinary";
    };
    const known = this.#git.get(top) ?? { history: new GitHistory(top, kindOf, { readsAll: denied !== undefined }) };
    this.#git.set(top, known);
    return known;
  }
}
