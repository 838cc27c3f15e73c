import { groupBy } from "../../contract/group-by.ts";
import { propertiesOf } from "../../schema/subschemas.ts";
import type { LintedTool, LintFinding } from "./finding.ts";

const LARGE_SET = 12;
const MIN_SIMILARITY = 0.85;

const READ_VERBS = "get fetch retrieve lookup read show list search find query describe check count view".split(" ");
const WRITE_VERBS = [
  ..."create add update edit write set delete remove close open reopen merge review".split(" "),
  ...["start", "stop", "restart", "enable", "disable", "approve", "reject", "cancel", "send", "move", "copy", "rename"],
  ...["archive", "assign", "upload", "run", "deploy", "pause", "resume", "lock", "unlock", "modify", "publish"],
];
const isVerb = (word = ""): boolean => READ_VERBS.includes(word) || WRITE_VERBS.includes(word);

const wordsOf = (name: string): string[] =>
  name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);

/** Reports a large set of tools without service prefixes, because a model uses those to find the right tool. */
export function namespaceFindings(tools: readonly LintedTool[]): LintFinding[] {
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

/**
 * Finds tools that a model will confuse. A tool that reads is never grouped with one that writes, which needs consent.
 */
export function duplicateFindings(tools: readonly LintedTool[]): LintFinding[] {
  const families = [...groupBy(tools, familyOf)].flatMap(([family, members]) => {
    const fetchers = members.filter(({ name }) =>
      /^(get|fetch|retrieve|lookup)$/.test(wordsOf(name).find(isVerb) ?? ""),
    );
    return !family ? [] : members.length >= 3 ? [members] : fetchers.length > 1 ? [fetchers] : [];
  });
  const placed = new Set(families.flat());
  const rest = tools.filter((tool) => !placed.has(tool) && tool.description.trim());
  const sameInputs = groupBy(rest, ({ inputSchema }) => Object.keys(propertiesOf(inputSchema)).sort().join());
  return [...families, ...[...sameInputs.values()].flatMap(groupSimilar)]
    .map((group) => [...new Set(group.map(({ name }) => name))])
    .filter((names) => names.length > 1)
    .map((names) => ({
      level: "fault",
      rule: "duplicate",
      tools: names,
      message: "These are near-duplicates. Make them one tool with an `action` parameter.",
    }));
}

/** Returns a key made of the name's subject and whether its verb reads, or "" if the name lacks either. */
function familyOf({ name }: LintedTool): string {
  const words = wordsOf(name);
  const verb = words.find(isVerb);
  const subject = words.filter((word) => word !== verb).map((word) => word.replace(/s$/, ""));
  return verb && subject.length > 0 ? `${READ_VERBS.includes(verb)} ${subject.join(" ")}` : "";
}

/**
 * Groups tools by the n-grams of their descriptions. Whole words would not do, because Korean joins particles to them.
 */
function groupSimilar(tools: readonly LintedTool[]): LintedTool[][] {
  const groups: { ngrams: Set<string>; members: LintedTool[] }[] = [];
  for (const tool of tools) {
    const description = tool.description.normalize("NFC").toLowerCase();
    const letters = description.match(/[\p{L}\p{N}]/gu) ?? [];
    // A Hangul syllable holds as much as two or three Latin letters.
    const size = /[가-힣]/.test(letters.join("")) ? 2 : 4;
    const ngrams = new Set(letters.map((_, index) => letters.slice(index, index + size).join("")));
    const similarityTo = (other: Set<string>): number =>
      (2 * [...ngrams].filter((it) => other.has(it)).length) / (ngrams.size + other.size);
    const group = groups.find((other) => similarityTo(other.ngrams) >= MIN_SIMILARITY);
    if (group) group.members.push(tool);
    else groups.push({ ngrams, members: [tool] });
  }
  return groups.map(({ members }) => members);
}
