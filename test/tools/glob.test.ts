import fc from "fast-check";
import picomatch from "picomatch";
import { expect, test } from "vitest";
import { parseRule, pathMatcher } from "../../src/policy/rule.ts";
import { globMatcher } from "../../src/workspace/glob.ts";
import { read, search, workbench } from "../support/batch.ts";

test("ordinary globs match what picomatch matches", () => {
  const joined = (parts, separator) => fc.array(parts, { minLength: 1, maxLength: 3 }).map((it) => it.join(separator));
  const name = joined(fc.constantFrom("a", "b", ".a", "*", "?", "[ab]", "[^a]", "[a-c]", "{a,b/a}", "{a,{b,c}}"), "");
  const glob = joined(
    fc.oneof(
      fc.constant("**"),
      name.filter((it) => !it.includes("**")),
    ),
    "/",
  );
  const path = joined(joined(fc.constantFrom("a", "b", "c", ".a"), ""), "/");
  const agrees = (it, text) => globMatcher([it])(text) === picomatch(it, { dot: true })(text);
  fc.assert(fc.property(glob, path, agrees), { seed: 1, numRuns: 5000 });
});

test.each([
  ["app/[id]/(auth)/*.tsx", "app/[id]/(auth)/a.tsx", "app/[id]/auth/a.tsx"],
  ["[...slug].ts", "[...slug].ts", "slug.ts"],
  ["[!a]", "b", "a"],
  ["[[:digit:]]x", "1x", "ax"],
  ["v{08..11}", "v09", "v9"],
  ["{a}", "{a}", "a"],
  ["\\*?", "*😀", "a😀"],
  ["**.md", "a/b.md", "a/b.ts"],
])("%s matches %s and not %s", (glob, yes, no) => {
  expect([yes, no].map(globMatcher([glob]))).toEqual([true, false]);
});

test("globs with many stars get an answer, in a search and in a rule", async () => {
  const [name, deep] = ["a".repeat(250), "a/".repeat(60)];
  const globs = [`${"*a".repeat(11)}*b`, `${"*a".repeat(200)}?b`, `${"**/a/".repeat(25)}b`, `${"*[a]".repeat(100)}b`];
  const { run } = workbench({
    files: { [deep + name]: "text" },
    permissions: { deny: globs.map((glob) => `read_file(${glob})`) },
  });
  expect(await run(...globs.map((glob) => search({ glob })), read(deep + name))).toEqual([
    ...globs.map(() => "No files."),
    "text",
  ]);
});

test.each([
  ["a".repeat(10_001), "at most 10,000 characters"],
  ["{a,b}".repeat(40), "at most 1,000 patterns"],
  ["{1..99999999999}", "at most 1,000 patterns"],
  [`{1..900}${"a".repeat(9000)}`, "100,000 characters in all"],
  [`${"{a,".repeat(2000)}${"}".repeat(2000)}`, "at most 1,000 patterns"],
])("a glob past a limit is refused, in a search and in a rule (%#)", async (glob, message) => {
  expect(await workbench().run(search({ glob }))).toEqual([expect.stringContaining(message)]);
  expect(() => parseRule(`read_file(${glob})`)).toThrow(message);
});

test("a rule with a group is refused, and one that cannot be refused in advance errs on the safe side", () => {
  expect(() => parseRule("read_file(*.@(pem|key))")).toThrow("{a,b}");
  expect([true, false].map((loosely) => pathMatcher("/w", "*.@(pem|key)", { loosely })("/w/a.txt"))).toEqual([
    true,
    false,
  ]);
});
