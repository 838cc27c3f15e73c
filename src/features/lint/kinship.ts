import { groupBy } from "../../contract/group-by.ts";
import { propertiesOf } from "../../schema/subschemas.ts";
import type { Definition, Finding } from "./finding.ts";

const LARGE_SET = 12;
const ALIKE = 0.85;

const READING = "get fetch retrieve lookup read show list search find query describe check count view".split(" ");
const CHANGING = [
  ...[
    "create",
    "add",
    "update",
    "edit",
    "write",
    "set",
    "delete",
    "remove",
    "close",
    "open",
    "reopen",
    "merge",
    "review",
  ],
  ...["start", "stop", "restart", "enable", "disable", "approve", "reject", "cancel", "send", "move", "copy", "rename"],
  ...["archive", "assign", "upload", "run", "deploy", "pause", "resume", "lock", "unlock", "modify", "publish"],
];
const isVerb = (word = ""): boolean => READING.includes(word) || CHANGING.includes(word);

const wordsOf = (name: string): string[] =>
  name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);

/** Among many tools, a prefix for each service is what tells a model where to look. */
export function namespaceFindings(tools: readonly Definition[]): Finding[] {
  const names = tools.filter(({ origin }) => origin !== "built-in").map(({ name }) => name);
  const prefixes = groupBy(names, (name) => wordsOf(name)[0] ?? "");
  const bare = names.filter((name) => {
    const [first = "", second] = wordsOf(name);
    const isPrefix =
      second !== undefined && !isVerb(first) && (isVerb(second) || (prefixes.get(first)?.length ?? 0) > 1);
    return !name.includes("__") && !isPrefix;
  });
  if (names.length < LARGE_SET || bare.length < LARGE_SET / 2) return [];
  const message = `${bare.length} of ${names.length} tools have no namespace. Start each name with its service, as in github_list_prs.`;
  return [{ level: "fault", rule: "namespace", tools: bare, message }];
}

/** Tools that a model will confuse. Reading and changing are never put together, since only one of them asks. */
export function twinFindings(tools: readonly Definition[]): Finding[] {
  const families = [...groupBy(tools, familyOf)].flatMap(([family, members]) => {
    const fetchers = members.filter(({ name }) =>
      /^(get|fetch|retrieve|lookup)$/.test(wordsOf(name).find(isVerb) ?? ""),
    );
    return !family ? [] : members.length >= 3 ? [members] : fetchers.length > 1 ? [fetchers] : [];
  });
  const placed = new Set(families.flat());
  const rest = tools.filter((tool) => !placed.has(tool) && tool.description.trim());
  const sameInputs = groupBy(rest, ({ inputSchema }) => Object.keys(propertiesOf(inputSchema)).sort().join());
  return [...families, ...[...sameInputs.values()].flatMap(alikeIn)]
    .map((group) => [...new Set(group.map(({ name }) => name))])
    .filter((names) => names.length > 1)
    .map((names) => ({
      level: "fault",
      rule: "duplicate",
      tools: names,
      message: "These are near-duplicates. Make them one tool with an `action` parameter.",
    }));
}

/** What the name is about, and whether it reads or changes it. Empty if the name does not say. */
function familyOf({ name }: Definition): string {
  const words = wordsOf(name);
  const verb = words.find(isVerb);
  const subject = words.filter((word) => word !== verb).map((word) => word.replace(/s$/, ""));
  return verb && subject.length > 0 ? `${READING.includes(verb)} ${subject.join(" ")}` : "";
}

/** By short runs of letters, which needs no word boundaries and so suits Korean, where particles cling to words. */
function alikeIn(tools: readonly Definition[]): Definition[][] {
  const groups: { runs: Set<string>; members: Definition[] }[] = [];
  for (const tool of tools) {
    const letters = [
      ...tool.description
        .normalize("NFC")
        .toLowerCase()
        .replace(/[^\p{L}\p{N}]/gu, ""),
    ];
    // A Hangul syllable holds as much as two or three Latin letters.
    const size = /[가-힣]/.test(letters.join("")) ? 2 : 4;
    const runs = new Set(letters.map((_, index) => letters.slice(index, index + size).join("")));
    const group = groups.find(
      (other) => (2 * [...runs].filter((it) => other.runs.has(it)).length) / (runs.size + other.runs.size) >= ALIKE,
    );
    if (group) group.members.push(tool);
    else groups.push({ runs, members: [tool] });
  }
  return groups.map(({ members }) => members);
}
