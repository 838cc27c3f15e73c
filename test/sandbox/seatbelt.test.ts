import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { seatbelt } from "../../tools/process/sandbox/seatbelt.ts";
import { selfTest } from "../../tools/process/sandbox/self-test.ts";
import { scratch } from "../support/sandbox.ts";

// The profile has never been given to macOS. These tests run it through a model of what others report of Seatbelt.

function parse(profile) {
  const stack = [[]];
  for (const token of profile.match(/;.*|#?"[^"]*"|[()]|[^\s()]+/g).filter((it) => !it.startsWith(";"))) {
    if (token === "(") stack.push([]);
    else if (token === ")") stack.at(-2).push(stack.pop());
    else stack.at(-1).push(token.replace(/^#?"|"$/g, ""));
  }
  if (stack.length !== 1) throw new Error("The parentheses do not match.");
  return stack[0];
}

const isExact = (value, subject) => value === subject;
const FILTERS = {
  literal: isExact,
  subpath: (value, subject) => subject === value || subject.startsWith(`${value}/`),
  regex: (value, subject) => new RegExp(value).test(subject),
  "sysctl-name-prefix": (value, subject) => subject.startsWith(value),
  ...Object.fromEntries(["sysctl-name", "global-name", "fcntl-command", "target"].map((name) => [name, isExact])),
};
const OUTSIDE_DEFAULT = /^(system-fcntl|process-info|file-link)/;

/** The last matching rule for the operation itself decides. Rules with a wildcard count only if there is none. */
function evaluator(profile, parameters = {}) {
  const rules = parse(profile).filter(([action]) => action !== "version");
  return (operation, subject = "") => {
    const matches = ([name, ...values]) =>
      values.some((value) => FILTERS[name](Array.isArray(value) ? parameters[value[1]] : value, subject));
    const lastRule = (isOperation) =>
      rules.findLast(([, ...parts]) => {
        const filters = parts.filter(Array.isArray);
        return (
          parts.some((it) => !Array.isArray(it) && isOperation(it)) && (filters.length === 0 || filters.some(matches))
        );
      });
    const rule =
      lastRule((name) => name === operation) ??
      lastRule((name) => name.endsWith("*") && operation.startsWith(name.slice(0, -1))) ??
      lastRule((name) => name === "default" && !OUTSIDE_DEFAULT.test(operation));
    return rule?.[0] ?? "allow";
  };
}

test("the evaluator lets a rule for an operation beat a later one with a wildcard", () => {
  const decide = evaluator(
    '(deny default) (deny file-read-data (subpath "/a")) (allow file-read* (subpath "/a/b" "/c"))',
  );
  expect(["/a/b/f", "/c/f", "/d"].map((path) => decide("file-read-data", path))).toEqual(["deny", "allow", "deny"]);
});

describe("the macOS profile", () => {
  const home = "/Users/a";
  const root = `${home}/code/odd") (allow default) ("`;
  const view = {
    ...{ workspace: root, root, home, cacheHome: `${home}/.cache`, aliases: new Map(), gitFolders: [] },
    system: ["/usr", "/System", "/Library", "/private/etc"],
    toolchains: [`${home}/.nvm`],
    extra: [`${home}/data`],
  };
  function launch(system = view.system) {
    const [folder, cache] = [scratch(), scratch()];
    const masks = { files: [`${root}/.env`, `${home}/.nvm/etc/npmrc`], folders: [`${root}/.aws`] };
    const settings = new Map([[`${home}/.npmrc`, "fund=false\n"]]);
    const { args, env } = seatbelt.launch({
      view: { ...view, system },
      masks,
      scratch: folder,
      cache,
      settings,
      env: {},
      argv: ["bash"],
    }).program;
    const parameters = Object.fromEntries(
      args.flatMap((arg, at) => (args[at - 1] === "-D" ? [arg.split(/=(.*)/s)] : [])),
    );
    return { decide: evaluator(args[1], parameters), profile: args[1], env };
  }

  test.each([
    ["allow", "file-read-data", [`${root}/src/a.ts`, `${home}/.nvm/bin/node`, `${home}/data/a`, "/usr/bin/git"]],
    ["allow", "file-read-data", ["/", "/Users", home, `${home}/code`, "/dev/urandom"]],
    ["allow", "file-map-executable", [`${home}/.nvm/bin/node`, `${root}/node_modules/a.node`, "/usr/lib/dyld"]],
    ["deny", "file-read-data", [`${root}/.env`, `${root}/.aws/config`, `${home}/.nvm/etc/npmrc`]],
    ["deny", "file-read-data", [`${home}/notes`, `${home}/code/other/a`, `${home}/Documents`, "/private/tmp/a"]],
    ["deny", "file-read-data", [`/System/Volumes/Data${root}/.env`, "/Library/Keychains/System.keychain"]],
    ["deny", "file-read-xattr", [`${root}/.env`, `${home}/notes`]],
    ["allow", "file-write-create", ["/private/var/tmp/sh-thd-1712345678", "/private/tmp/sh-thd-1712345678"]],
    ["allow", "file-write-data", ["/private/var/tmp", "/private/var/tmp/sh-thd-1712345678", "/dev/null"]],
    ["deny", "file-write-create", [`${root}/new`, `${home}/.zshrc`, "/private/tmp/a", "/private/tmp/sh-thd-1/a"]],
    ["deny", "file-write-data", [`${root}/src/a.ts`, `${home}/.nvm/bin/node`, "/usr/local/bin/a"]],
    ["deny", "file-link", [`${root}/.env`, `${root}/src/a.ts`]],
    ["deny", "system-fcntl", ["80", "110"]],
    ["allow", "system-fcntl", ["1", "3"]],
    ["deny", "network-outbound", ["localhost:80", "/private/var/run/docker.sock"]],
    ["deny", "mach-lookup", ["com.apple.SecurityServer"]],
    ["deny", "process-info-pidinfo", ["others"]],
    ["deny", "signal", ["others"]],
    ["deny", "sysctl-read", ["kern.procargs2"]],
  ])("says %s to %s on %j", (expected, operation, subjects) => {
    const { decide } = launch();
    expect(subjects.map((subject) => decide(operation, subject))).toEqual(subjects.map(() => expected));
  });

  test("hides a HOME that lies in a folder of the system", () => {
    expect(launch(["/Users"]).decide("file-read-data", `${home}/notes`)).toBe("deny");
  });

  test("lets a command use its HOME, its temporary folder and its cache, and takes every path as a parameter", () => {
    const { decide, env, profile } = launch();
    for (const folder of [env.HOME, env.TMPDIR, env.GOCACHE])
      for (const operation of ["file-read-data", "file-write-create", "file-link"])
        expect(decide(operation, `${folder}/a`)).toBe("allow");
    expect(readFileSync(join(env.HOME, ".npmrc"), "utf8")).toBe("fund=false\n");
    expect(readFileSync(join(env.HOME, ".config/git/attributes"), "utf8")).toContain("*.pem -diff");
    expect(profile).not.toMatch(/allow default|Users/);
  });

  test("its self-test can listen on a socket below a long temporary folder", async () => {
    const { platform } = process;
    Object.defineProperty(process, "platform", { value: "darwin" });
    onTestFinished(() => void Object.defineProperty(process, "platform", { value: platform }));
    const folder = join(scratch(), "x".repeat(120));
    mkdirSync(folder);
    const unconfined = { name: "none", launch: ({ argv: [file, ...args] }) => ({ program: { file, args, env: {} } }) };
    const failure = await selfTest(unconfined, { view: { ...view, workspace: folder }, scratch: folder, env: {} });
    expect(failure.reason).toContain("it reached a socket of the host");
  });
});
