import { existsSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";

/** Installed languages and downloaded packages. Their parent folders, such as .cargo and .m2, also hold tokens. */
const IN_HOME = [
  ...[".nvm", ".volta", ".fnm", ".nodenv", ".bun/bin", ".deno/bin", ".local/share/fnm", ".local/share/pnpm"],
  ...[".pyenv", ".virtualenvs", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs", ".conda/envs"],
  ...[".local/share/uv/python", ".local/share/uv/tools", ".local/share/virtualenvs"],
  ...[".rustup", ".cargo/bin", ".cargo/registry", ".cargo/git", "go/pkg"],
  ...[".sdkman/candidates", ".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".gradle/jdks"],
  ...[".rbenv", ".rvm", ".gem/ruby", ".local/share/gem/ruby", ".nuget/packages", ".ghcup", ".opam"],
  ...[".asdf", ".local/share/mise", ".yarn/berry/cache"],
  ...[".cache/node/corepack", ".cache/ms-playwright", ".cache/puppeteer", ".cache/pypoetry/virtualenvs"],
];

/** Variables that name a toolchain's folder, all of which is shown. */
const WHOLE_FOLDERS = [
  "NVM_DIR VOLTA_HOME PNPM_HOME COREPACK_HOME PLAYWRIGHT_BROWSERS_PATH ASDF_DATA_DIR MISE_DATA_DIR",
  "PYENV_ROOT VIRTUAL_ENV CONDA_PREFIX RUSTUP_HOME GOROOT GOMODCACHE JAVA_HOME ANDROID_HOME DOTNET_ROOT RBENV_ROOT",
].flatMap((names) => names.split(" "));

/** Variables that name a toolchain's folder, each with the parts of it that are shown. */
export const TOOLCHAIN_VARIABLES: Readonly<Record<string, readonly string[]>> = {
  ...Object.fromEntries(WHOLE_FOLDERS.map((name) => [name, ["."]])),
  CARGO_HOME: ["bin", "registry", "git"],
  GOPATH: ["bin", "pkg"],
};

/** A folder with one of these in it is an installation, whose `bin` needs the rest of it. */
const INSTALLATION_SIGNS =
  "pyvenv.cfg conda-meta lib/node_modules pkg/tool lib/modules lib/rustlib Cellar include".split(" ");

/** Lists the folders of the user's toolchains, with symlinks unresolved. Some may not exist. */
export function toolchainFolders(home: string, env: NodeJS.ProcessEnv): string[] {
  const named = Object.entries(TOOLCHAIN_VARIABLES).flatMap(([name, parts]) =>
    foldersIn(env[name]).flatMap((folder) => parts.map((part) => join(folder, part))),
  );
  const onPath = [...foldersIn(env.PATH), dirname(process.execPath)];
  const installations = onPath
    .filter((folder) => basename(folder) === "bin")
    .map((folder) => dirname(folder))
    .filter(
      (folder) => basename(folder) !== ".local" && INSTALLATION_SIGNS.some((sign) => existsSync(join(folder, sign))),
    );
  return [...IN_HOME.map((path) => join(home, path)), ...named, ...installations, ...onPath];
}

const foldersIn = (list = ""): string[] => list.split(delimiter).filter((folder) => isAbsolute(folder));
