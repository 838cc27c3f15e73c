import { basename, dirname } from "node:path";
import { foldCase } from "../contract/text.ts";
import { cacheFolder, configFolder, stateFolder } from "./folders.ts";
import { displayPath, identify, isWithin } from "./identity.ts";
import { holdsPrivateKey } from "./private-key.ts";
import { PUBLIC_NAMES, patternOf, SECRET_FOLDERS, SECRET_NAMES, SECRET_PLACES, SOURCE_NAMES } from "./secret-names.ts";

const wholeName = (globs: readonly string[]): RegExp => new RegExp(`^${patternOf(globs)}$`);
const [SECRET, PUBLIC, SOURCE] = [wholeName(SECRET_NAMES), wholeName(PUBLIC_NAMES), wholeName(SOURCE_NAMES)];
const PLACE = new RegExp(`(?:^|/)${patternOf(SECRET_PLACES)}(?:/|$)`);
const FOLDER = new RegExp(`(?:^|/)${patternOf(SECRET_FOLDERS)}/`);
/** A translation file such as `locales/ko/credentials.json` holds the texts of a screen, and no secret. */
const TRANSLATION = /(^|\/)(locales?|i18n|translations)\/([\w-]+\/)?(credential|secret)s?\.(json|ya?ml)$/;
const OTHER_PLACES =
  /(^|\/)\.git\/(modules|worktrees)\/.*\/config(\.worktree)?$|^\/etc\/g?shadow-?$|^\/proc\/.*\/environ$/;

const COPY_WORD = "bak|backup|bkp|old|orig|original|save|saved|copy|new|tmp|temp|복사본|사본";
/** What editors, file managers and people add at the end of a copy's name. */
const COPY_ENDING = new RegExp(
  `(?:[-._ ]{1,3}(?:${COPY_WORD})[- _]?\\d*|\\.(?:local|dev|prod|production|staging|gz|bz2|xz|zst|zip)|[-._]\\d[\\d_-]*| ?\\(\\d+\\)|\\.~\\d+~|~|___jb_\\w+___)$`,
);
/** What they add before the extension, as in `credentials (1).json`. */
const COPY_INFIX = new RegExp(`(?:[-_ ]{1,3}(?:${COPY_WORD})[- _]?\\d*| ?\\(\\d+\\)| \\d+)(?=\\.\\w+$)`);
/** An editor's swap and lock files, and the prefix of a copy. */
const COPY_WRAPPING = /^(?:\.(.+)\.(?:sw[a-p]|un~|kate-swp)|#(.+)#|\.#(.+)|copy of (.+))$/;

/** Matches every name that needs a closer look. Most names fail it, which saves seconds in a large repository. */
const MAY_BE_SECRET = new RegExp(
  [/^\.|[^ -~]/, SECRET, COPY_ENDING, COPY_INFIX, COPY_WRAPPING].map(({ source }) => source).join("|"),
  "i",
);

/** Returns the name, followed by the name of each file that it may be a copy of. */
function originalsOf(name: string): string[] {
  const original = name.replace(COPY_WRAPPING, "$1$2$3$4").replace(COPY_ENDING, "");
  const next = original === name ? name.replace(COPY_INFIX, "") : original;
  return next === name || next === "" ? [name] : [name, ...originalsOf(next)];
}

function isInSecretPlace(path: string): boolean {
  if (!path.includes("/.") && !path.startsWith(".")) return OTHER_PLACES.test(path);
  const original = path.replace(/[^/]{1,255}/g, (name) => originalsOf(name).at(-1) ?? name);
  return [path, original].some((it) => PLACE.test(it) || OTHER_PLACES.test(it));
}

/** Whether a path looks as if it holds keys or passwords, by its names alone. `secrets/` counts only within `inProject`. */
export function looksSecret(path: string, inProject = path): boolean {
  const names = originalsOf(foldCase(basename(path)).slice(-255));
  const isPublic = names.some((name) => PUBLIC.test(name)) || TRANSLATION.test(foldCase(inProject));
  if (names.some((name) => SECRET.test(name)) && !isPublic) return true;
  if (isInSecretPlace(foldCase(path))) return true;
  return FOLDER.test(foldCase(inProject)) && !names.some((name) => SOURCE.test(name));
}

export const isSourceCode = (path: string): boolean => SOURCE.test(foldCase(basename(path)));

const EXAMPLE_NAME =
  /(^|[._-])(example|sample|template|tmpl|dist)(\.\w+)?$|^(example|sample)[._-]|^\.env\.(test|defaults)$/;
const TEST_NAME = /(^|[._-])(test|spec|conftest)[._-]/;
const EXAMPLE_FOLDER = /(^|\/)(_*(tests?|fixtures?|mocks?)_*|specs?|testdata|test[-_]data|e2e|examples?|samples?)\//;

/** Whether a secret that is committed at this path of its repository is meant to be read by the tests. */
export function isExampleOrFixture(inRepository: string): boolean {
  const path = foldCase(inRepository);
  const isTestCode = isSourceCode(path) && TEST_NAME.test(basename(path));
  return isTestCode || EXAMPLE_NAME.test(basename(path)) || EXAMPLE_FOLDER.test(path);
}

/** The one definition of a secret, for reads, searches, commands, the sandbox and the inputs of the user's tools. */
export class Secrets {
  readonly #aboveProject: string;
  /** The agent's own folders, which hold journals, undo copies and the user's config. */
  readonly ownFolders: readonly string[];
  /** The folder that was last asked about, and whether a file in it can be secret only by its own name. */
  #last = { folder: "", isOrdinary: false };

  /** `project` is the real path of the project's top folder. */
  constructor(project: string) {
    this.#aboveProject = dirname(project);
    this.ownFolders = [configFolder(), stateFolder(), cacheFolder()].map((folder) => identify("/", folder).real);
  }

  /** Whether this real path is secret by its name, its place or its contents. */
  has(real: string): boolean {
    return this.hasName(real) || holdsPrivateKey(real);
  }

  /** Like `has`, but it does not open the file. */
  hasName(real: string): boolean {
    const slash = real.lastIndexOf("/");
    if (this.#isOrdinary(real.slice(0, slash + 1)) && !MAY_BE_SECRET.test(real.slice(slash + 1))) return false;
    return this.#isOwn(real) || looksSecret(real, displayPath(this.#aboveProject, real));
  }

  /** Whether everything below this folder is secret. */
  hasFolder(real: string): boolean {
    return this.#isOwn(real) || isInSecretPlace(foldCase(real));
  }

  #isOrdinary(folder: string): boolean {
    if (this.#last.folder !== folder) {
      // A secret place ends at most two names below a folder that starts with a dot.
      const mayHoldPlace = /\/\.[^/]*\/([^/]*\/)?$|\/\.git\/|^\/(etc|proc)\//.test(folder);
      const holdsOwn = this.ownFolders.some((own) => own.startsWith(folder) || folder.startsWith(own));
      const isOrdinary = !mayHoldPlace && !holdsOwn && !looksSecret(`${folder}_`);
      this.#last = { folder, isOrdinary };
    }
    return this.#last.isOrdinary;
  }

  #isOwn(real: string): boolean {
    return this.ownFolders.some((folder) => isWithin(folder, real));
  }
}
