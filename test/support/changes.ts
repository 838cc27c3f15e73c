import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { onTestFinished, vi } from "vitest";
import { newSession } from "../../src/session/session.ts";
import { undo } from "../../src/session/undo.ts";
import { shell } from "./batch.ts";
import { sh } from "./git.ts";
import { scratch } from "./sandbox.ts";
import { hidden, sandboxed } from "./walls.ts";

export const change = (command, more = {}) => shell(command, { access: "workspace-write", ...more });
/** The parser cannot see into this one, so only the sandbox's own guards stand in its way. */
export const script = (line) => change(hidden(line));

/** Every path below a folder but `.git`, with its mode and its contents or target. */
export function treeOf(root) {
  const tree = {};
  const visit = (path, name) => {
    const stats = lstatSync(path);
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) tree[name] = `-> ${readlinkSync(path)}`;
    else tree[name] = stats.isFile() ? `${mode} ${readFileSync(path, "latin1")}` : `${mode}/`;
    for (const entry of stats.isDirectory() ? readdirSync(path, "latin1") : [])
      if (entry !== ".git") visit(Buffer.concat([path, Buffer.from(`/${entry}`, "latin1")]), `${name}/${entry}`);
  };
  visit(Buffer.from(root), ".");
  return tree;
}

/** A saved conversation with the real sandbox, in which every call is approved. `prepare` is a line of bash. */
export function conversation(files = {}, { prepare = "true", subfolder = ".", state = scratch(), ...options } = {}) {
  vi.stubEnv("XDG_STATE_HOME", state);
  const top = options.top ?? scratch(files);
  sh(top, prepare);
  const root = join(top, subfolder);
  const session = newSession(root, () => {});
  onTestFinished(() => {
    session.close();
    vi.unstubAllEnvs();
  });
  const bench = sandboxed({ top, subfolder, journal: session.journal, permissions: { yes: true }, ...options });
  return {
    ...bench,
    session,
    tree: () => treeOf(top),
    text: (path) => readFileSync(join(root, path), "utf8"),
    /** Runs one turn, in which each call is a reply of its own. */
    async turn(...calls) {
      session.journal.append({ type: "turn" });
      const results = [];
      for (const call of calls) results.push(...(await bench.run(call)));
      return results;
    },
    undo: (more = {}) => undo(root, { open: session, ...more }),
  };
}

export const randomPath = fc.constantFrom("a", "b", "d", "d/a", "d/e", "d/e/a", "f", "f/a", "l", "l/a");
const randomLine = fc
  .tuple(fc.nat(13), randomPath, randomPath)
  .map(([kind, p, q]) =>
    [
      `echo ${q} >> ${p}`,
      `sed -i s/./X/ ${p}`,
      `rm -rf ${p}`,
      `rm -rf ${p} && mkdir -p ${q}`,
      `mv ${p} ${q}`,
      `rm -rf ${q} && mv ${p} ${q}`,
      `cp -a ${p} ${q}`,
      `chmod 750 ${p}`,
      `chmod -R go-r ${p}`,
      `ln -sfn ${q} ${p}`,
      `mkdir -p ${p}`,
      `rm -rf ${p} && echo new > ${p}`,
      `: > ${p}`,
      `touch ${p} && false`,
    ].at(kind),
  );
export const randomCommand = fc.array(randomLine, { minLength: 1, maxLength: 4 }).map((lines) => lines.join("; "));
/** A line that makes a random tree of those paths. */
export const randomSetUp = fc
  .subarray(["echo 1 > a", "mkdir -p d/e", "echo 2 > d/a", "echo 3 > d/e/a", "ln -s d l"], { minLength: 3 })
  .map((lines) => `set +e; ${lines.join("; ")}; true`);
