// What a command gets of the user's settings and variables: all that steers a tool, and no credential.

import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import { readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { patternOf } from "../../../src/workspace/secret-names.ts";
import { inheritedVariables } from "../environment.ts";
import { quietGit, recordsOf } from "../quiet-git.ts";
import { isWithinAny, realOf } from "./paths.ts";
import { INHERITED_SETTINGS, settingsFiles, TOOLCHAIN_VARIABLES, userPaths } from "./toolchains.ts";
import type { SandboxView } from "./types.ts";

const URL_CREDENTIALS = /\b([a-z][a-z+]{1,15}:\/\/)([^\s/"]{1,2000})@/gi;
const URL_TOKEN = /([?&][\w-]{0,30}(?:token|key|password|secret|sig|signature)=)[^\s&"'<]+/gi;
/** A setting goes on after a backslash and, in TOML, within triple quotes and lists. */
const SETTING = /(?:\\\r?\n|[^\n])*\n?/g;
const TOML_SETTING = /(?:""".*?"""|'''.*?'''|= *\[\s*?\n.*?\n\s*\]|[^\n])*\n?/gs;
const SECTION = /^\s*\[/;
const SECRET_SECTION = /^\s*\[+\s*(http|credential|sendemail|pypi-token|auth)\b/i;
const SECRET_WORD =
  "(token|pass(word|wd|phrase)?|pwd|secrets?|(api|access|private|secret|signing|client)[-_.]?key|auth(ident|orization)?|credentials?)";
/** Matches a setting that holds a credential, also within a comment, a flag or a table on one line. */
const SECRET_SETTING = new RegExp(`${SECRET_WORD}["']?\\s*(=|:(\\s|$))|^\\s*(//\\S*:|-+)?(key|otp|username)\\b`, "i");
const GIT_SECRET_SETTING = new RegExp(`^\\s*(\\[.*\\]\\s*)?[\\w.-]*${SECRET_WORD}\\s*=`, "i");
const SECRET_ELEMENT = new RegExp(
  `<!--.*?-->|<(servers|proxies|packageSourceCredentials|apikeys|[\\w.-]*${SECRET_WORD})(\\s[^<>]*)?(?<!/)>.*?</\\1>|<add key="[^"]*${SECRET_WORD}"[^>]*>`,
  "gis",
);

/** Matches the files that mix settings with credentials, wherever they lie. */
export const MIXED_SETTINGS =
  /\/(\.?(npmrc|yarnrc(\.yml)?|condarc|gemrc|bunfig\.toml)|pip\.conf|uv\.toml|nuget\.config|\.cargo\/config(\.toml)?|(\.m2|\.mvn|maven|conf)\/settings\.xml)$/i;

export const holdsCredentials = (path: string): boolean =>
  MIXED_SETTINGS.test(path) && withoutCredentials(path) !== readTextOrEmpty(path);

/** A text without the user names and passwords of its URLs. `ssh://git@host` keeps its name, which is no secret. */
export function withoutUrlCredentials(text: string): string {
  return text
    .replace(URL_CREDENTIALS, (whole, scheme: string, user: string) =>
      scheme.includes("ssh") && !user.includes(":") ? whole : scheme,
    )
    .replace(URL_TOKEN, "$1");
}

/** A config file of git without the sections and settings that hold credentials. */
export const withoutGitCredentials = (config: string): string =>
  withoutSettings(config, (line) => GIT_SECRET_SETTING.test(line), {});

/** The text of a file of settings, in XML or in a format with one setting on each line, without its credentials. */
export function withoutCredentials(path: string, text = readTextOrEmpty(path)): string {
  const name = basename(path).toLowerCase();
  if (/\.xml$|^nuget\.config$/.test(name)) return withoutUrlCredentials(text.replace(SECRET_ELEMENT, ""));
  // JSON would not survive the loss of a line, and a linter's settings hold no credentials.
  if (/\.json$|^\.prettierrc$/.test(name)) return withoutUrlCredentials(text);
  const isSecret = (line: string): boolean => {
    // People keep old tokens in comments.
    if (/^\s*[#;]/.test(line)) return name.endsWith("npmrc") || SECRET_SETTING.test(line) || /\w{20}/.test(line);
    if (name.endsWith("npmrc") && !/=|^\s*$/.test(line)) return true;
    // A build chooses the names of its own properties, so any of them may be a credential.
    if (name === "gradle.properties" && !/^\s*(org\.gradle|kotlin|android)\./.test(line)) return true;
    // Yarn 1 separates a value by a space.
    return SECRET_SETTING.test(name === ".yarnrc" ? line.replace(/\s+(?=\S+\s*$)/, "=") : line);
  };
  return withoutSettings(text, isSecret, {
    nestsByIndent: /\.ya?ml$|\.conf$|(conda|gem)rc$/.test(name),
    isToml: /\.toml$|^config$/.test(name),
  });
}

function withoutSettings(
  text: string,
  isSecret: (line: string) => boolean,
  { nestsByIndent = false, isToml = false },
): string {
  let isInSecretSection = false;
  let secretIndent = Infinity;
  const settings = text.match(isToml ? TOML_SETTING : SETTING) ?? [];
  const kept = settings.filter((line) => {
    const indent = line.search(/\S/);
    if (nestsByIndent && indent > secretIndent) return false;
    if (SECTION.test(line)) isInSecretSection = SECRET_SECTION.test(line);
    const isDropped = isInSecretSection || isSecret(line);
    if (indent >= 0) secretIndent = isDropped && !/^\s*[#;]/.test(line) ? indent : Infinity;
    return !isDropped;
  });
  return withoutUrlCredentials(kept.join(""));
}

/** Reads the settings that programs look for outside the project, by their real paths and without their credentials. */
export function userSettings(root: string): Map<string, string> {
  const folders = new Set([homedir(), ...[...foldersAbove([root])].filter((folder) => folder !== "/")]);
  const inherited = [...folders].flatMap((folder) => INHERITED_SETTINGS.map((name) => join(folder, name)));
  const existing = [...settingsFiles(), ...inherited].filter(statsOf);
  const files = new Map(existing.map((path) => [placeOf(path), withoutCredentials(path)]));

  // Maven would spend minutes on the closed network, and no variable can tell it not to.
  const mavenFiles = userPaths(".m2/settings.xml").filter((path) => statsOf(dirname(path)));
  for (const path of mavenFiles.map(placeOf)) {
    const text = files.get(path)?.replace(/<offline>.*?<\/offline>/s, "") ?? "";
    const settings = text.includes("</settings>") ? text : "<settings></settings>";
    files.set(path, settings.replace("</settings>", "<offline>true</offline></settings>"));
  }
  // Unless it is told, pnpm uses only a store that it can make hard links from, which no overlay allows.
  const [pnpmSettings = "", pnpmHome = ""] = [userPaths("CONFIG/pnpm/rc")[0], userPaths("DATA/pnpm")[0]];
  const store = join(process.env.PNPM_HOME || pnpmHome, "store");
  if (statsOf(store)) files.set(placeOf(pnpmSettings), `store-dir=${store}\n${files.get(placeOf(pnpmSettings)) ?? ""}`);
  return files;
}

/** Where the sandbox has a file of the user's. Only HOME's own name is resolved, since dotfiles are often symlinks. */
function placeOf(path: string): string {
  const home = homedir();
  return path.startsWith(`${home}/`) ? realOf(home) + path.slice(home.length) : path;
}

/** Reads the user's git config with all that it includes, and the ignore file that it names. */
export async function gitSettings(workspace: string): Promise<Map<string, string>> {
  const home = homedir();
  const listed = recordsOf(await quietGit(workspace, ["config", "--global", "--includes", "--list", "-z"]));
  const settings = listed.map((record) => /^([^\n]*)\n?(.*)$/s.exec(record)?.slice(1) ?? []);
  const ignoreFile = settings.findLast(([key]) => key === "core.excludesfile")?.[1]?.replace(/^~(?=\/)/, home);
  const config = settings.filter(([key = ""]) => !/^(include|core\.excludesfile$)/.test(key)).map(configEntry);
  const [defaultIgnoreFile = ""] = userPaths("CONFIG/git/ignore");
  return new Map([
    [placeOf(join(home, ".gitconfig")), withoutGitCredentials(config.join(""))],
    [placeOf(defaultIgnoreFile), readTextOrEmpty(ignoreFile ?? defaultIgnoreFile)],
  ]);
}

function configEntry([key = "", value = ""]: readonly string[]): string {
  const [, section, subsection, name] = /^([^.]*)(?:\.(.*))?\.([^.]*)$/s.exec(key) ?? [];
  return `[${section}${subsection === undefined ? "" : ` ${gitQuoted(subsection)}`}]\n${name} = ${gitQuoted(value)}\n`;
}

/** A text as one value in git's config or attributes, whatever characters it has. */
export const gitQuoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

/** Variables that say who and where the user is, or that steer a language's tools. */
const PASSED = new RegExp(
  `^${patternOf(
    [
      "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ CI XDG_{CACHE,CONFIG,DATA}_HOME SOURCE_DATE_EPOCH *_VERSION",
      "TERM COLORTERM NO_COLOR FORCE_COLOR CLICOLOR* COLUMNS LINES ASDF_* MISE_* NIX_{CFLAGS,LDFLAGS,CC,BINTOOLS}*",
      "NODE_{ENV,OPTIONS,NO_WARNINGS} {npm_config,NPM_CONFIG,PNPM,YARN,COREPACK,BUN,DENO,TS_NODE,BABEL,ESLINT,JEST,VITEST}_*",
      "PYTHON* {PYTEST,PIP,PIPX,UV,POETRY,PIPENV,PYENV,CONDA,RUFF,TOX,COVERAGE}_* MYPY* DJANGO_SETTINGS_MODULE",
      "RUST* CARGO_* CGO_* GO{FLAGS,TOOLCHAIN,OS,ARCH,AMD64,ARM,PATH,BIN,ENV,WORK,DEBUG,EXPERIMENT,MAXPROCS,RACE}",
      "GO{111MODULE,PRIVATE,NOSUMDB,SUMDB,GC,MEMLIMIT} {JAVA,_JAVA,JDK_JAVA,JAVA_TOOL}_{OPTS,OPTIONS} {MAVEN,GRADLE}_*",
      "RUBY{OPT,LIB} BUNDLE_{GEMFILE,WITHOUT} {RAILS,RACK,MIX}_ENV DOTNET_* DEVELOPER_DIR SDKROOT",
      "CC CXX AR LD {C,CXX,CPP,LD,MAKE}FLAGS LDLIBS {CMAKE,CTEST,GTEST}_* {A,L,M,T,UB}SAN_OPTIONS",
      TOOLCHAIN_VARIABLES.join(" "),
    ].flatMap((names) => names.split(" ")),
  )}$`,
);
/** Some of the families above have members such as `CARGO_REGISTRY_TOKEN`. */
const CREDENTIAL_NAME =
  /token|passw|passphrase|_pass$|_pwd|secret|key|auth|credential|cookie|_otp|header|.user(name)?$/i;

/** Package managers would otherwise retry the closed network for minutes, and git would copy its index for nothing. */
const NEEDED = {
  npm_config_offline: "true",
  npm_config_update_notifier: "false",
  CARGO_NET_OFFLINE: "true",
  GOPROXY: "off",
  UV_OFFLINE: "1",
  PIP_RETRIES: "0",
  GIT_OPTIONAL_LOCKS: "0",
  PARALLEL_AGENT_CHILD: "1",
};

/** The environment of a sandboxed command. The variables that the user has chosen are passed on as they are. */
export function sandboxEnvironment({ options, system, toolchains, workspace }: SandboxView): Record<string, string> {
  const isChosen = (name: string): boolean =>
    !!options.env?.some((it) => (it.endsWith("*") ? name.startsWith(it.slice(0, -1)) : name === it));
  // This covers the version managers that we have never heard of.
  const locatesToolchain = (name: string, value: string): boolean => {
    if (!/_(HOME|ROOT|DIR|PREFIX|INSTALL)$/.test(name) || name.startsWith("XDG_") || !isAbsolute(value)) return false;
    const real = realOf(value);
    return isWithinAny([...system, ...toolchains], real) || toolchains.some((folder) => isWithin(real, folder));
  };
  const env: Record<string, string> = { ...NEEDED };
  for (const [name, value] of Object.entries(inheritedVariables())) {
    if (isChosen(name)) env[name] = value;
    else if (name in NEEDED || CREDENTIAL_NAME.test(name) || (name !== "PATH" && SECRET_SETTING.test(value))) continue;
    else if (PASSED.test(name) || locatesToolchain(name, value)) env[name] = withoutUrlCredentials(value);
  }
  return { ...env, PWD: workspace };
}
