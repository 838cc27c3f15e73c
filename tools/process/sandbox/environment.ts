import { join } from "node:path";
import { childEnvironment, UNATTENDED } from "../environment.ts";
import { TOOLCHAIN_VARIABLES } from "./toolchains.ts";

/** Variables that say who and where the user is, or choose a toolchain. None of them is meant for a credential. */
const PASSED = [
  "PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ CI",
  "NODE_ENV NODE_PATH NODE_OPTIONS PYENV_VERSION PYTHONPATH PYTHONUTF8 PYTHONUNBUFFERED CONDA_DEFAULT_ENV",
  "RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE GOFLAGS GOTOOLCHAIN GOOS GOARCH CGO_*",
  "RBENV_VERSION GEM_HOME GEM_PATH DEVELOPER_DIR SDKROOT",
  "CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH",
].flatMap((names) => names.split(" "));

/** Package managers would otherwise retry the closed network for minutes. */
const OFFLINE = {
  npm_config_offline: "true",
  npm_config_update_notifier: "false",
  CARGO_NET_OFFLINE: "true",
  GOPROXY: "off",
  UV_OFFLINE: "1",
  PIP_RETRIES: "0",
};

/** The environment of a sandboxed command, apart from what `folderVariables` adds. */
export function sandboxEnvironment(extra: readonly string[] = []): Record<string, string> {
  const patterns = [...PASSED, ...Object.keys(TOOLCHAIN_VARIABLES), ...extra];
  const isPassed = (name: string): boolean =>
    patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
  const passed = Object.entries(childEnvironment()).filter(([name]) => isPassed(name));
  return { ...OFFLINE, ...Object.fromEntries(passed), ...UNATTENDED, GIT_OPTIONAL_LOCKS: "0" };
}

export const CARGO_CACHE = "cargo";

/** Points the caches of common tools at the sandbox's cache folder, where writes last. */
export function folderVariables(cache: string, temporary: string): Record<string, string> {
  return {
    TMPDIR: temporary,
    XDG_CACHE_HOME: cache,
    npm_config_cache: join(cache, "npm"),
    // Only intermediate files go to the cache, in one folder for each workspace. Final artifacts still go to target/.
    CARGO_BUILD_BUILD_DIR: join(cache, CARGO_CACHE, "{workspace-path-hash}"),
    PYTHONPYCACHEPREFIX: join(cache, "python"),
    GOCACHE: join(cache, "go-build"),
  };
}
