import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { isInView, viewOf } from "../../tools/process/sandbox/view.ts";
import { sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";

afterEach(() => vi.unstubAllEnvs());

/** A HOME with private files, and a project in it in which `prepare` has run. */
function userWith(prepare = "true") {
  const home = scratch({ "private/notes": "", "Documents/notes": "", ".ssh/notes": "", "code/app/a": "" });
  vi.stubEnv("HOME", home);
  vi.stubEnv("PATH", "/usr/bin:/bin");
  const workspace = join(home, "code/app");
  sh(workspace, prepare);
  return { home, workspace, view: (options = {}) => viewOf({ workspace, mode: "auto", ...options }) };
}

test.each([
  "git init -q ~",
  "git init -q; echo ~/private > .git/objects/info/alternates",
  "git init -q; rm -rf .git/hooks; ln -s ~/private .git/hooks",
  "git init -q; rm -r .git/objects; ln -s ~/private .git/objects",
  "git init -q --bare ~; echo gitdir: ~ > .git",
  "mkdir .venv; echo home = ~/private/bin > .venv/pyvenv.cfg",
])("a project does not bring the user's own files into view by: %s", (prepare) => {
  const { home, view } = userWith(prepare);
  expect(isInView(view(), join(home, "private/notes"))).toBe(false);
});

test("a variable does not make a toolchain of HOME, of a common, secret or reserved folder, or of the project's parent", () => {
  const { home, workspace, view } = userWith();
  const folders = [home, join(home, "Documents"), join(home, ".ssh"), "/dev", dirname(workspace)];
  vi.stubEnv("PYTHONPATH", [...folders, join(home, "private")].join(":"));
  const seen = view();
  expect([folders.filter((it) => isInView(seen, it)), isInView(seen, join(home, "private"))]).toEqual([[], true]);
});

test("the sandbox's own folders can be neither the workspace nor in sandbox.read", () => {
  const { view } = userWith();
  expect(view({ workspace: "/dev" }).reason).toBe("the workspace is a folder of the system");
  expect(view({ read: ["/dev", "/proc/self"] }).extra).toEqual([]);
});

test("a HOME that lies in a folder of the system is not shown with it", () => {
  const view = { ...userWith().view(), system: ["/opt"], home: "/opt/me" };
  expect(["/opt/tool", "/opt/me/notes"].map((path) => isInView(view, path))).toEqual([true, false]);
});
