import { statSync, utimesSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { findProgram } from "../../tools/process/find-program.ts";
import { openSandbox } from "../../tools/process/sandbox/sandbox.ts";
import { scratch } from "../support/sandbox.ts";
import { withSandbox } from "../support/walls.ts";

/** The reason why there is no sandbox, with a `bwrap` that changes its arguments as this bash code does. */
async function obstacleWith(change, { version = "" } = {}) {
  const bwrap = `#!/bin/bash\n[ "$1" = --version ] && exec ${version ? `echo bubblewrap ${version}` : `${findProgram("bwrap")} --version`}
    a=("$@"); for i in "\${!a[@]}"; do [ "\${a[i]}" = --chdir ] && end=$i; [ "\${a[i]}" = -e ] && dir=\${a[i+2]}; done
    more=(); ${change}\nexec ${findProgram("bwrap")} "\${a[@]:0:end}" "\${more[@]}" "\${a[@]:end}"\n`;
  vi.stubEnv("PATH", `${scratch({ bwrap })}:${process.env.PATH}`);
  const found = await openSandbox({ workspace: scratch(), mode: "auto" });
  vi.unstubAllEnvs();
  found.close?.();
  return found.reason;
}

withSandbox("the self-test", () => {
  test("passes with a bubblewrap that works", async () => expect(await obstacleWith("")).toBeUndefined());

  test.each([
    ["more=(--share-net)", "reached the network"],
    ["a[0]=--unshare-net", "reached a process of the host"],
    ['more=(--ro-bind "$dir/shown" "$dir/shown")', "read a secret, it reached a socket of the host"],
    ['more=(--ro-bind "$dir/outside" "$dir/outside")', "read a file outside its view"],
    ['more=(--bind "$dir/shown/plain" "$dir/shown/plain")', "its writes lasted"],
    ["echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "cannot start here (bwrap: No permissions"],
  ])("finds the fault of %s", async (change, reason) => expect(await obstacleWith(change)).toContain(reason));

  test("writes nothing in a temporary folder that commands can see", async () => {
    const workspace = scratch();
    utimesSync(workspace, 0, 0);
    vi.stubEnv("TMPDIR", workspace);
    const found = await openSandbox({ workspace, mode: "auto" });
    vi.unstubAllEnvs();
    found.close();
    expect(statSync(workspace).mtimeMs).toBe(0);
  });

  test("a bubblewrap from before 0.6 is not used", async () => {
    expect(await obstacleWith("", { version: "0.4.1" })).toBe("bubblewrap 0.4.1 is older than 0.6");
  });
});

test("a workspace that contains HOME gets no sandbox", async () => {
  const workspace = scratch({ "home/a": "" });
  vi.stubEnv("HOME", `${workspace}/home`);
  const found = await openSandbox({ workspace, mode: "auto" });
  vi.unstubAllEnvs();
  expect(found.reason).toBe("the workspace contains your home folder");
});
