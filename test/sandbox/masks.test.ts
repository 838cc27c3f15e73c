import { existsSync, mkdirSync, readFileSync, renameSync, statSync, utimesSync } from "node:fs";
import { join, relative } from "node:path";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { deniedPaths } from "../../src/policy/permissions.ts";
import * as disk from "../../src/workspace/disk.ts";
import { sandboxCacheOf } from "../../src/workspace/folders.ts";
import * as programs from "../../tools/process/find-program.ts";
import * as git from "../../tools/process/quiet-git.ts";
import { FolderWatch } from "../../tools/process/sandbox/folder-watch.ts";
import { MaskTracker } from "../../tools/process/sandbox/masks.ts";
import { layerOf, PrivateCache } from "../../tools/process/sandbox/private-cache.ts";
import { Scratch } from "../../tools/process/sandbox/scratch.ts";
import { PLACEHOLDER } from "../../tools/process/sandbox/types.ts";
import { viewOf } from "../../tools/process/sandbox/view.ts";
import { times } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { PRIVATE_KEY } from "../support/walls.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

/** The masks of the project `~/app`, without a command. `files` and the values of `env` are paths below HOME. */
function project(files, { prepare = "true", deny = [], env = {}, hasOverlays = true } = {}) {
  const home = scratch({ "app/a": "", ...files });
  const root = join(home, "app");
  vi.stubEnv("HOME", home);
  vi.stubEnv("PATH", "/usr/bin:/bin");
  for (const [name, path] of Object.entries(env)) vi.stubEnv(name, join(home, path));
  sh(root, prepare);
  const view = viewOf({ workspace: root, mode: "auto", denied: deniedPaths(root, { deny }) });
  const folder = new Scratch(scratch());
  const tracker = new MaskTracker(view, folder, { hasOverlays });
  onTestFinished(() => {
    tracker.close();
    folder.remove();
  });
  return {
    ...{ home, root, view, folder, tracker },
    /** The paths that are masked, from HOME. */
    async masked() {
      const { files, folders } = await tracker.current();
      return [...files, ...folders].map((path) => relative(home, path)).filter((path) => !path.startsWith("../"));
    },
    standIn: async (path) => readFileSync((await tracker.current()).layer + join(root, path), "utf8"),
  };
}

describe("the search for secrets", () => {
  test("finds those in an installation, and denied paths there and among packages", async () => {
    const hidden = [".nvm/.env", ".nvm/tls.pem", ".nvm/lib/denied", "keys/id_rsa", "app/node_modules/p/denied"];
    const inside = [...hidden, ".nvm/.aws/config", ".nvm/lib/state/parallel-agent/journal"];
    const it = project(Object.fromEntries(inside.map((path) => [path, path.endsWith(".pem") ? PRIVATE_KEY : "x"])), {
      deny: ["read_file(~/.nvm/lib/denied)", "read_file(node_modules/p/denied)"],
      env: { JAVA_HOME: "keys/id_rsa", XDG_STATE_HOME: ".nvm/lib/state" },
    });
    expect((await it.masked()).sort()).toEqual([...hidden, ".nvm/.aws", ".nvm/lib/state/parallel-agent"].sort());
  });

  test("counts what /etc keeps from other users as hidden", () => {
    const { statsOf } = disk;
    vi.spyOn(disk, "statsOf").mockImplementation((path) =>
      path.endsWith("/etc/hosts") ? Object.assign(statsOf(path), { mode: 0o100600 }) : statsOf(path),
    );
    const { view, tracker } = project({});
    const etc = view.system.find((folder) => folder.endsWith("/etc"));
    expect([tracker.hides(`${etc}/hosts`), tracker.hides(`${etc}/group`)]).toEqual([true, false]);
  });

  test("hides a folder that cannot be listed", async () => {
    const { entriesOf } = disk;
    vi.spyOn(disk, "entriesOf").mockImplementation((path) => (path.endsWith("/closed") ? undefined : entriesOf(path)));
    expect(await project({ "app/closed/.env": "" }).masked()).toEqual(["app/closed"]);
  });

  test("fails if the search for keys does, and then finds one in a dotfile, whatever ripgrep's config says", async () => {
    const many = Object.fromEntries(times(301, (n) => [`app/${n}`, ""]));
    const files = { ...many, "app/.notes": PRIVATE_KEY, ripgreprc: "--glob=!*\n" };
    const it = project(files, { env: { RIPGREP_CONFIG_PATH: "ripgreprc" } });
    vi.spyOn(programs, "ripgrepOutput").mockRejectedValueOnce(new Error("killed"));
    await expect(it.masked()).rejects.toThrow("did not finish");
    expect(await it.masked()).toEqual(["app/.notes"]);
  });

  test("does not take the output of a ripgrep that was killed for all that there is", async () => {
    const folder = scratch({ filter: "#!/bin/sh\nkill -9 $PPID\n" });
    const search = programs.ripgrepOutput(["--pre", join(folder, "filter"), "--regexp=x"], folder);
    await expect(search).rejects.toThrow("did not finish");
  });

  test("starts again when another folder takes the project's place", async () => {
    const it = project({ "other/.env": "" });
    await it.masked();
    renameSync(it.root, `${it.root}.old`);
    renameSync(join(it.home, "other"), it.root);
    expect(await it.masked()).toEqual(["app/.env"]);
  });
});

describe.runIf(process.platform === "linux")("a watch on folders", () => {
  async function watching(folder = scratch()) {
    const watch = new FolderWatch();
    onTestFinished(() => watch.close());
    watch.add(folder);
    await watch.takeChanges(folder);
    return { folder, watch };
  }

  test("is not sure of a folder whose file system reports no changes", async () => {
    const { folder, watch } = await watching();
    watch.add("/proc");
    expect(await watch.takeChanges(folder)).toBeUndefined();
    expect(await watch.observe(async (mayHaveVanished) => mayHaveVanished("/proc/a"))).toBe(true);
  });

  test("is not sure after other watches may have filled the kernel's queue", async () => {
    const busy = await watching(scratch({ a: "", b: "" }));
    vi.spyOn(disk, "readTextOrEmpty").mockReturnValue("4");
    const { folder, watch } = await watching();
    for (const name of ["a", "b"]) utimesSync(join(busy.folder, name), 0, 0);
    expect(await watch.takeChanges(folder)).toBeUndefined();
  });
});

describe("the layer of masks", () => {
  test("shows nothing of a file of settings that is a symlink", async () => {
    const files = { "app/.npmrc": "a=1\n_auth=x\n", private: "a=TOPSECRET\n_auth=x\n" };
    const it = project(files, { prepare: "mkdir sub; ln -s ~/private sub/.npmrc" });
    expect([await it.standIn(".npmrc"), await it.standIn("sub/.npmrc")]).toEqual(["a=1\n", PLACEHOLDER]);
  });

  test("is made again after an hour, and the former one stays until the commands that use it have ended", async () => {
    const { tracker, folder } = project({ "app/.env": "" });
    const { layer } = await tracker.current();
    const afterRuns = vi.spyOn(folder, "afterRuns");
    await folder.lend(async () => {
      vi.spyOn(Date, "now").mockReturnValue(Date.now() + 3_600_000);
      expect((await tracker.current()).layer).not.toBe(layer);
      expect([existsSync(layer), afterRuns.mock.calls.length]).toEqual([true, 1]);
    });
    await expect.poll(() => existsSync(layer)).toBe(false);
  });
});

describe("the masks of git", () => {
  const replacements = (masked) => masked.filter((path) => path.includes("/refs/replace/"));
  function withoutLog() {
    const { quietGit } = git;
    vi.spyOn(git, "quietGit").mockImplementation(async (cwd, args, options) =>
      args[0] === "log" ? undefined : quietGit(cwd, args, options),
    );
  }

  test("cover a committed secret in a SHA-256 repository, and a submodule's and a linked config", async () => {
    const files = { "app/.env": "TOPSECRET" };
    const prepare = `git init -q --object-format=sha256; ${COMMIT_ALL}; touch -d 2001-01-01 .git/index
      git init -q --bare .git/modules/a; git -C .git/modules/a config http.extraheader TOPSECRET
      mv .git/config ~/config; ln -s ~/config .git/config`;
    const it = project(files, { prepare });
    const [replacement] = replacements(await it.masked());
    expect(await it.standIn(relative("app", replacement))).toMatch(/^\w{64}\n$/);
    expect(await it.standIn(".git/info/attributes")).toContain('"/.env" -diff');
    expect(await it.standIn(".git/modules/a/config")).not.toContain("TOPSECRET");
    expect(await it.standIn(".git/config")).toContain("sha256");
    expect(await it.masked()).toContain("app/.git/index");
    expect(statSync(`${(await it.tracker.current()).layer}${it.root}/.git/index`).mtime.getFullYear()).toBe(2001);
  });

  test("do not take a file in a hidden folder for a fixture that is shown", async () => {
    const it = project({ "app/test/fixtures/.aws/config": "x" }, { prepare: COMMIT_ALL });
    expect(await it.standIn(".git/info/attributes")).toContain('"/test/fixtures/.aws/config" -diff');
  });

  test("go by the index and by names if the history cannot be listed", async () => {
    withoutLog();
    const it = project({ "app/.env": "TOPSECRET" }, { prepare: COMMIT_ALL });
    expect(replacements(await it.masked())).toHaveLength(1);
    expect(await it.standIn(".git/info/attributes")).toContain("*.pem -diff");
  });

  test("hide .git if the history cannot be listed and a rule denies paths", async () => {
    withoutLog();
    expect(await project({}, { prepare: COMMIT_ALL, deny: ["read_file(*.xls)"] }).masked()).toEqual(["app/.git"]);
  });

  test("hide .git without overlays, if it holds a secret", async () => {
    const it = project({ "app/.env": "TOPSECRET" }, { prepare: COMMIT_ALL, hasOverlays: false });
    expect(await it.masked()).toEqual(["app/.env", "app/.git"]);
  });

  test("notice a commit that another worktree makes on a branch in a folder", async () => {
    const it = project({}, { prepare: `${COMMIT_ALL}; git worktree add -q -b topic/a ../tree` });
    await it.masked();
    sh(join(it.home, "tree"), "echo TOPSECRET > .env; git add .env; git commit -qm secret");
    expect(replacements(await it.masked())).toHaveLength(1);
  });

  test.each(["refs/heads/topic/b", "refs/tags/v1", "refs/remotes/fork/main"])("notice a push to %s", async (ref) => {
    const it = project({ "app/a.txt": "" }, { prepare: `${COMMIT_ALL}; git branch topic/a; git clone -q . ../clone` });
    await it.masked();
    const commit = "git add .env; git -c user.name=a -c user.email=a@example.com commit -qm secret";
    sh(join(it.home, "clone"), `echo TOPSECRET > .env; ${commit}; git push -q origin HEAD:${ref}`);
    expect(replacements(await it.masked())).toHaveLength(1);
  });
});

describe("the private cache", () => {
  test("does not last where commands could see it", () => {
    const { view, folder } = project({}, { env: { XDG_CACHE_HOME: "app/cache" } });
    expect(new PrivateCache(view, folder).folder).toBe(join(folder.path, "cache"));
  });

  test("takes a check's additions only when no command has it mounted", async () => {
    const { view, folder } = project({}, { env: { XDG_CACHE_HOME: "cache" } });
    const cache = new PrivateCache(view, folder);
    const isAdded = () => existsSync(join(layerOf(cache.folder, view.cacheHome), "built"));
    await folder.lend(async () => {
      await cache.keep({ view, layers: new Map([[view.cacheHome, scratch({ built: "" })]]) }, []);
      expect(isAdded()).toBe(false);
    });
    expect(isAdded()).toBe(true);
  });

  test("leaves another agent's temporary folder beside it alone, however old", async () => {
    const { view, folder, root } = project({}, { env: { XDG_CACHE_HOME: "cache" } });
    const old = ["parallel-agent-run-1", "unused"].map((name) => join(sandboxCacheOf(root), "..", name));
    for (const path of old) {
      mkdirSync(path, { recursive: true });
      utimesSync(path, 0, 0);
    }
    new PrivateCache(view, folder);
    await expect.poll(() => existsSync(old[1])).toBe(false);
    expect(existsSync(old[0])).toBe(true);
  });
});
