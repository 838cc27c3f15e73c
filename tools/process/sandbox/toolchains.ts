import { homedir, userInfo } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { attempt } from "../../../src/contract/errors.ts";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { expandHome } from "../../../src/workspace/identity.ts";

// Programs are found by following PATH (programs.ts). This file lists what that cannot find: the places where package
// managers keep downloads, builds and settings. The folders above them, such as .cargo and .m2, also hold tokens.
// A path starts in HOME, or at one of the BASES below. `$NAME` stands for the folders that a variable names.

/** Languages and environments that a program on PATH chooses at run time. */
const INSTALLED = [
  ...[".nvm", ".volta", ".fnm", ".nodenv", ".local/lib", "DATA/fnm", "DATA/mise", ".asdf", ".rustup", ".pyenv"],
  ...[".virtualenvs", "DATA/virtualenvs", "DATA/hatch/env", "DATA/pdm/venvs", ".conda/envs", "DATA/pypoetry/python"],
  ...["DATA/uv/python", "DATA/uv/tools", "DATA/pnpm", ".sdkman/candidates", ".jdks", ".gradle/jdks"],
  ...[".rbenv", ".rvm", ".gem/ruby", "DATA/gem/ruby", ".ghcup", ".opam"],
  ...["$NVM_DIR", "$VOLTA_HOME", "$PNPM_HOME", "$ASDF_DATA_DIR", "$MISE_DATA_DIR", "$PYENV_ROOT", "$VIRTUAL_ENV"],
  ...["$CONDA_PREFIX", "$WORKON_HOME", "$UV_PYTHON_INSTALL_DIR", "$UV_TOOL_DIR", "$UV_PROJECT_ENVIRONMENT"],
  ...["$RUSTUP_HOME", "$GOROOT", "$JAVA_HOME", "$ANDROID_HOME", "$DOTNET_ROOT", "$RBENV_ROOT", "$GEM_HOME"],
  ...["$GEM_PATH", "$BUNDLE_PATH"],
];
/** Where programs look for libraries. */
const LIBRARIES = [
  ...["$LD_LIBRARY_PATH", "$LIBRARY_PATH", "$CPATH", "$PKG_CONFIG_PATH", "$CMAKE_PREFIX_PATH", "$NODE_PATH"],
  ...["$PYTHONPATH", "$CLASSPATH", "$PERL5LIB"],
];

const PACKAGE_CACHES = [
  ...[".yarn/berry/cache", ".bun/install/cache", "CACHE/yarn", "CACHE/pnpm", "CACHE/deno", "CACHE/node/corepack"],
  ...["CACHE/node-gyp", "CACHE/ms-playwright", "CACHE/puppeteer", "CACHE/Cypress"],
  ...["CACHE/uv", "CACHE/pypoetry", "CACHE/pipx", "CACHE/pre-commit", "CACHE/pyright-python"],
  ...[".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".ivy2/cache", "CACHE/coursier"],
  ...[".nuget/packages", ".pub-cache/hosted", ".hex/packages", ".cabal/store", ".cargo/registry", ".cargo/git"],
  ...["$COREPACK_HOME", "$PLAYWRIGHT_BROWSERS_PATH", "$YARN_CACHE_FOLDER", "$DENO_DIR", "$NUGET_PACKAGES"],
  ...["$PRE_COMMIT_HOME", "$UV_CACHE_DIR", "$POETRY_CACHE_DIR", "$POETRY_VIRTUALENVS_PATH", "$GOMODCACHE"],
  ...["$npm_config_store_dir"],
];
const BUILD_CACHES = [
  ...["CACHE/go-build", "CACHE/golangci-lint", "CACHE/staticcheck", "CACHE/ccache", "CACHE/sccache"],
  ...["$GOCACHE", "$CARGO_TARGET_DIR", "$CARGO_BUILD_TARGET_DIR", "$CCACHE_DIR"],
];

/** The user's settings of package managers, version managers and linters. */
const SETTINGS = [
  ...[".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", "CONFIG/pnpm/rc", "CONFIG/pnpm/config.yaml"],
  ...["CONFIG/pip/pip.conf", ".pip/pip.conf", "CONFIG/uv/uv.toml", "CONFIG/pypoetry/config.toml", ".condarc"],
  ...["CONFIG/go/env", ".m2/settings.xml", ".m2/toolchains.xml", ".mavenrc", ".gradle/gradle.properties"],
  ...[".gemrc", ".nuget/NuGet/NuGet.Config", ".asdfrc", "CONFIG/mise/config.toml", "CONFIG/ccache/ccache.conf"],
  ...["CONFIG/ruff/ruff.toml", "CONFIG/black", "CONFIG/pycodestyle", "CONFIG/mypy/config", ".mypy.ini", ".pylintrc"],
  ...["CONFIG/rustfmt/rustfmt.toml", "CONFIG/yamllint/config", ".rspec", ".cargo/config.toml", ".cargo/config"],
  ...["$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "$PIP_CONFIG_FILE", "$UV_CONFIG_FILE", "$GOENV"],
];
/** Programs look for these in every folder above the project. */
export const INHERITED_SETTINGS = [
  ...[".tool-versions", ".python-version", ".ruby-version", ".node-version", ".nvmrc", ".go-version", ".java-version"],
  ...["rust-toolchain", "rust-toolchain.toml", ".cargo/config.toml", ".cargo/config", "rustfmt.toml", ".rustfmt.toml"],
  ...["clippy.toml", ".editorconfig", ".prettierrc", ".eslintrc.json", "ruff.toml", ".ruff.toml", ".golangci.yml"],
  ...[".shellcheckrc", ".rubocop.yml", ".clang-format"],
];

export const TOOLCHAIN_VARIABLES = [...INSTALLED, ...LIBRARIES, ...PACKAGE_CACHES, ...BUILD_CACHES].flatMap((path) =>
  path.startsWith("$") ? path.slice(1) : [],
);

/** The folders of a variable's value, such as PATH. */
export const foldersIn = (list = ""): string[] => list.split(delimiter).filter((folder) => isAbsolute(folder));

export const cacheHome = (): string => namedOr("XDG_CACHE_HOME", ".cache");

const ACCOUNT_HOME = attempt(() => userInfo().homedir);
const onMac = (folder: string): string[] => (process.platform === "darwin" ? [join(homedir(), folder)] : []);
const namedOr = (name: string, folder: string): string => foldersIn(process.env[name])[0] ?? join(homedir(), folder);

/** Where the first part of a path in the lists above leads, unless it is simply a name in HOME. */
const BASES: Record<string, () => string[]> = {
  CACHE: () => [cacheHome(), ...onMac("Library/Caches")],
  DATA: () => [namedOr("XDG_DATA_HOME", ".local/share")],
  CONFIG: () => [namedOr("XDG_CONFIG_HOME", ".config"), ...onMac("Library/Application Support")],
  // Java takes its home from the account, and not from HOME.
  ".m2": () => [...new Set([homedir(), ACCOUNT_HOME ?? homedir()])].map((home) => join(home, ".m2")),
  ".gradle": () => [namedOr("GRADLE_USER_HOME", ".gradle")],
  ".cargo": () => [namedOr("CARGO_HOME", ".cargo")],
};

/** Makes a path of the lists above absolute. */
export function userPaths(path: string): string[] {
  if (path.startsWith("$")) return foldersIn(process.env[path.slice(1)]);
  const [first = "", ...rest] = path.split("/");
  return (BASES[first]?.() ?? [join(homedir(), first)]).map((base) => join(base, ...rest));
}

const allPaths = (...paths: string[]): string[] => paths.flatMap(userPaths);

export const settingsFiles = (): string[] => allPaths(...SETTINGS);

/** The files whose change makes git's settings out of date. */
export const gitSettingsFiles = (): string[] => allPaths(".gitconfig", "CONFIG/git/config", "CONFIG/git/ignore");

/** The folders that a setting names, in one of the user's files of settings. */
function configured(file: string, setting: RegExp): string[] {
  return userPaths(file).flatMap((path) => {
    const value = setting.exec(readTextOrEmpty(path))?.[1]?.trim() ?? "";
    return foldersIn(expandHome(value.replace(/^["']|["']$/g, "").replace(/^\$\{(user\.home|HOME)\}/, "~")));
  });
}

const key = (name: string): RegExp => new RegExp(`^\\s*${name}\\s*=(.*)`, "m");

/** Lists the folders of the user's toolchains, with symlinks unresolved. Some may not exist. */
export function toolchainFolders(): Record<"installed" | "libraries" | "packageCaches" | "buildCaches", string[]> {
  const npm = [...allPaths("$npm_config_cache", "$NPM_CONFIG_CACHE", ".npm"), ...configured(".npmrc", key("cache"))];
  const go = [...allPaths("$GOPATH", "go"), ...configured("CONFIG/go/env", key("GOPATH"))];
  return {
    installed: allPaths(...INSTALLED),
    libraries: allPaths(...LIBRARIES),
    packageCaches: [
      ...allPaths(...PACKAGE_CACHES),
      ...npm.flatMap((folder) => [join(folder, "_cacache"), join(folder, "_npx")]),
      ...go.map((folder) => join(folder, "pkg")),
      ...[".npmrc", "CONFIG/pnpm/rc"].flatMap((file) => configured(file, key("store-dir"))),
      ...configured("CONFIG/go/env", key("GOMODCACHE")),
      ...configured("CONFIG/uv/uv.toml", key("cache-dir")),
      ...["cache-dir", "path"].flatMap((name) => configured("CONFIG/pypoetry/config.toml", key(name))),
      ...configured(".m2/settings.xml", /^\s*(?:<settings[^>]*>)?<localRepository>(.*?)</m),
    ],
    buildCaches: [
      ...allPaths(...BUILD_CACHES),
      ...configured("CONFIG/go/env", key("GOCACHE")),
      ...configured(".cargo/config.toml", key("target-dir")),
    ],
  };
}
