import { readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EVERYTHING, file, key } from "../../src/contract/footprint.ts";
import { identitiesOf } from "../../src/dispatch/consent.ts";
import { Policy } from "../../src/policy/policy.ts";
import { savedRules, saveRule } from "../../src/policy/saved-rules.ts";
import { digestOf } from "../../src/workspace/digest.ts";
import { stateFolder } from "../../src/workspace/folders.ts";
import { scratch, writeAll } from "../support/sandbox.ts";

function open(permissions = {}) {
  const root = join(scratch({ "work/a": "", "work/.env": "", outside: "" }), "work");
  symlinkSync("a", join(root, "a.link"));
  symlinkSync("a", join(root, ".env.local"));
  const policy = new Policy({ root }, permissions);
  const decide = (call) => policy.decide({ names: ["tool"], identities: identitiesOf(root, call.footprint), ...call });
  return { root, policy, decide };
}

const reads = (path) => ({ footprint: { reads: [file(path)] } });
const writes = (...resources) => ({ footprint: { writes: resources } });
const aimedAt = (text) => ({ footprint: {}, target: { allow: [{ text }], deny: [text] } });
const hook = { decision: "allow" };
const DECOMPOSED = "배포".normalize("NFD");

test.each([
  ["an action that reads outside", { footprint: { reads: [file("../outside")], writes: [key("a")] } }, ["tool"]],
  ["a call that may write anything besides", writes(key("host:a"), EVERYTHING), ["tool(host:a)"]],
  ["a link that is named like a secret", reads(".env.local"), []],
  ["a secret that a hook approves", { ...reads(".env"), hook }, []],
  ["a protected path that a hook approves", { ...writes(file(".git/config")), hook }, []],
  ["a workspace-write call outside the sandbox", { footprint: { access: "workspace-write" } }, []],
])("%s asks, although edits are accepted", (_, call, allow) => {
  expect(open({ allow, acceptEdits: true }).decide(call).kind).toBe("ask");
});

test.each([
  ["the name of a link", "tool(*.link)", reads("a.link")],
  ["a call that may write anything", "tool(a)", writes(EVERYTHING)],
  ["a path that the input only mentions", "tool(a)", { ...writes(key("k")), mentions: [{ path: "a" }] }],
  ["decomposed Korean", "tool(배포)", aimedAt(DECOMPOSED)],
])("a deny rule matches %s", (_, rule, call) => {
  expect(open({ yes: true, deny: [rule] }).decide(call).kind).toBe("deny");
});

test("an allow rule matches decomposed Korean", () => {
  expect(open({ allow: ["tool(배포)"] }).decide(aimedAt(DECOMPOSED)).kind).toBe("allow");
});

test.each([
  [reads("/pa-file"), "tool(/pa-file)"],
  [aimedAt("https://*.example.com"), "tool(https://\\*.example.com)"],
])("the rule that is offered for %j is no wider than %s", (call, rule) => {
  expect(open().decide(call).rules).toEqual([rule]);
});

test.each(["read_file(a)", "search_files(a)"])("%s keeps its path from searches", (rule) => {
  const { root, policy } = open({ deny: [rule] });
  expect(["a", "b"].map((name) => policy.maySearch(join(root, name)))).toEqual([false, true]);
});

test("a command may not put a link in the place of a folder that holds a protected path", () => {
  const { root, policy } = open();
  const why = (isLink) => policy.whyCommandMayNotChange(join(root, ".vscode"), { isLink });
  expect([why(false), why(true)]).toEqual([undefined, expect.stringContaining(".vscode")]);
});

test("a saved rule is not kept with the conversation too, and allows nothing once it is removed", () => {
  const { policy, decide } = open();
  policy.save(["tool"]);
  expect([decide(writes(key("a"))).kind, policy.conversationConsent.rules]).toEqual(["allow", []]);
  policy.forget("tool");
  expect(decide(writes(key("a"))).kind).toBe("ask");
});

test("a saved rule is private, and a file that is unfinished, malformed or of another version grants nothing", () => {
  const root = scratch();
  const folder = join(stateFolder(), "rules", digestOf(root));
  saveRule(root, "good");
  expect(statSync(join(folder, readdirSync(folder)[0])).mode & 0o777).toBe(0o600);
  writeAll(folder, {
    "a.json.123": JSON.stringify({ version: 1, rule: "unfinished" }),
    "b.json": JSON.stringify({ version: 1, rule: "malformed(" }),
    "c.json": JSON.stringify({ version: 2, rule: "newer" }),
  });
  expect(savedRules(root)).toEqual(["good"]);
});
