import { isAbsolute } from "node:path";
import { isWithin } from "../../../src/workspace/identity.ts";
import { patternOf } from "../../../src/workspace/secret-names.ts";
import { inheritedVariables } from "../environment.ts";
import { SECRET_SETTING, withoutUrlCredentials } from "./credentials.ts";
import { isWithinAny, realOf } from "./paths.ts";
import { TOOLCHAIN_VARIABLES } from "./toolchains.ts";
import type { SandboxView } from "./types.ts";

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
