import { INPUT_NAME, TOOL_NAME } from "../../config/tool-schema.ts";
import { groupBy } from "../../contract/collections.ts";
import { fieldsOf, isRecord } from "../../contract/json.ts";
import type { JsonSchema } from "../../contract/tool.ts";
import { describeFaults } from "../../schema/faults.ts";
import { strictExcess, strictFaults } from "../../schema/strict.ts";
import { propertiesOf, targetOf } from "../../schema/subschemas.ts";
import { formatCount } from "../../terminal/text/format.ts";

/** A tool as the model sees it. It may come from someone else's program, so nothing in it is known to be valid. */
export interface LintedTool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonSchema;
  readonly strict?: boolean;
  readonly origin?: string;
}

export interface LintFinding {
  /** A note does not change the exit code. */
  readonly level: "fault" | "note";
  readonly rule:
    | "name"
    | "sentences"
    | "when-not"
    | "parameters"
    | "shouting"
    | "schema"
    | "strict"
    | "namespace"
    | "duplicate"
    | "load";
  /** This is empty when the finding is about the whole set of tools. */
  readonly tools: readonly string[];
  readonly message: string;
}

const MIN_SENTENCES = 3;

/** Finds what would make the API refuse these tools, or make a model choose badly among them. */
export function lint(tools: readonly LintedTool[]): LintFinding[] {
  const names = tools.map(({ name }) => name);
  const repeated = new Set(names.filter((name, index) => names.indexOf(name) !== index));
  const excess = strictExcess(tools.filter(({ strict }) => strict).map(({ inputSchema }) => inputSchema));
  return [
    ...tools.flatMap((tool) => [...findingsFor(tool)]),
    ...[...repeated].map((name) => fault("name", [name], "More than one tool has this name. The API refuses that.")),
    ...(excess ? [fault("strict", [], `There are ${excess}. Turn strict off for some.`)] : []),
    ...namespaceFindings(tools),
    ...duplicateFindings(tools),
  ];
}

export function fault(rule: LintFinding["rule"], tools: string[], message: string): LintFinding {
  return { level: "fault", rule, tools, message };
}

function* findingsFor({ name, description, inputSchema, strict }: LintedTool): Generator<LintFinding> {
  const own = (rule: LintFinding["rule"], message: string): LintFinding => fault(rule, [name], message);
  if (!TOOL_NAME.test(name)) yield own("name", `The name must match ${TOOL_NAME.source}.`);

  const sentences = sentenceCount(description);
  const advice = "Write at least three: what it does, when to use it, and what it returns.";
  if (sentences < MIN_SENTENCES)
    yield own("sentences", `The description has ${formatCount(sentences, "sentence")}. ${advice}`);
  if (!saysWhenNot(description))
    yield own("when-not", 'The description does not say when not to use it. Add "Do not use it for …".');
  const parameters = parametersIn(inputSchema, inputSchema, "", new Set());
  const bare = parameters.filter(({ text }) => !text.trim()).map(({ path }) => path);
  if (bare.length > 0) yield own("parameters", `These parameters have no description: ${bare.join(", ")}.`);
  const shouts = shoutsIn([description, ...parameters.map(({ text }) => text)].join("\n")).join(", ");
  if (shouts)
    yield own("shouting", `Shouting (${shouts}) makes a model overuse a tool. Say it plainly, with the reason.`);

  if (inputSchema.type !== "object") yield own("schema", 'The input schema must have type "object".');
  for (const kind of ["invalid", "misspelt"] as const)
    for (const text of describeFaults(inputSchema, kind)) yield own("schema", text);
  const union = ["anyOf", "oneOf", "allOf"].find((keyword) => keyword in inputSchema);
  if (union) yield own("schema", `The API refuses ${union} at the top of an input schema.`);
  const misnamed = Object.keys(propertiesOf(inputSchema)).filter((key) => !INPUT_NAME.test(key));
  if (misnamed.length > 0)
    yield own("schema", `These parameter names must match ${INPUT_NAME.source}: ${misnamed.join(", ")}.`);

  const obstacles = strictFaults(inputSchema).join(", ");
  if (obstacles && strict) yield own("strict", `Strict mode refuses ${obstacles}.`);
  else if (obstacles) yield { ...own("strict", `It cannot be made strict, because of ${obstacles}.`), level: "note" };
}

/**
 * Lists each parameter, including nested ones, with its description. A definition that is used twice is listed once.
 */
function parametersIn(
  schema: unknown,
  root: JsonSchema,
  prefix: string,
  seen: Set<unknown>,
): { path: string; text: string }[] {
  if (!isRecord(schema) || seen.has(schema)) return [];
  seen.add(schema);
  const parts = [targetOf(schema.$ref, root), schema.anyOf, schema.allOf].flat();
  const inParts = parts.flatMap((part) => parametersIn(part, root, prefix, seen));
  const inItems = parametersIn(schema.items, root, prefix.replace(/\.$/, "[]."), seen);
  const own = Object.entries(propertiesOf(schema)).flatMap(([name, value]) => {
    const property = fieldsOf(value);
    const described = [property, targetOf(property.$ref, root), property.items, property.anyOf].flat().filter(isRecord);
    const text = described.map(({ description }) => description).find((it) => typeof it === "string") ?? "";
    const path = prefix + name;
    return [{ path, text }, ...parametersIn(property, root, `${path}.`, seen)];
  });
  return [...own, ...inParts, ...inItems];
}

// Judgements of a description's wording, in English and Korean.

const anyOf = (flags: string, patterns: readonly RegExp[]): RegExp =>
  new RegExp(patterns.map(({ source }) => source).join("|"), flags);

const ABBREVIATION = /\b(e\.g|i\.e|vs|approx|incl|cf)\.|\betc\.(?=\s*[a-z,)])|^\s*\d+\.(?=\s)/gm;
const SENTENCE_END = anyOf("", [
  /[.!?]+["'”)]*(?=\s|$)|[。！？]/,
  // Korean is often written with no space after a full stop, or with no full stop at all.
  /(?<=[가-힣])[.!?]+|(?<=니다|세요|시오|[한된는있없]다)(?=\s)/,
  /\n\s*\n|\n\s*[-*•]\s/,
]);

export function sentenceCount(text: string): number {
  const pieces = text.normalize("NFC").replace(ABBREVIATION, "").split(SENTENCE_END);
  return pieces.filter((piece) => /\p{L}{2}/u.test(piece)).length;
}

const WHEN_NOT = [
  /(\bnot|n['’]t|\bnever|\bavoid) (be |to )?(us(e|ed|ing)|call(ed|ing)?|invok(e|ed|ing))\b/i,
  /(\bnot|n['’]t) (for|(meant|intended|suitable|suited|designed|appropriate) (for|to))\b|\bunsuitable\b/i,
  /\b(use|call|prefer|try)\b[^.]*\binstead\b(?! of)|\binstead,? (use|call)\b|\bavoid (it|this)\b/i,
  /\b(use|call)( it| this| this tool)? only\b|\bonly (use|call)\b/i,
  /((사용|호출|이용)(하|되)지|쓰지|쓰이지|부르지)[는도]? ?(마|말|않)|((사용|호출|이용)(하면|해서는|해선)|쓰면|써서는) ?안/,
  /(사용|호출|이용)(을|를)? ?(금지|불가|할 수 없|피하)|쓸 수 없|(적합|적절)하지 않|부적합|맞지 않|용(도|도구)?[가이] 아[니닙님닌]/,
  /대신(에)? [^.]*(사용|쓰|쓴|씁|호출|이용)|(에만|때만|로만) ?(사용|쓰|쓴|씁|호출|이용)/,
];

export function saysWhenNot(text: string): boolean {
  const line = text.normalize("NFC").replace(/\s+/g, " ");
  return WHEN_NOT.some((pattern) => pattern.test(line));
}

const SHOUT = anyOf("gu", [
  /\b(MUST|NEVER|ALWAYS|IMPORTANT|MANDATORY|URGENT|REQUIRED|ABSOLUTELY|IMMEDIATELY|ONLY|DO NOT|DON'T|USE THIS)\b/,
  // These two are also the names of log levels.
  /(?<=^|[.\n*]\s*)(CRITICAL|WARNING)(?=[:!])/,
  /!{2,}|[⚠🚨❗‼]/u,
  // 절대 is also the "absolute" of a path or a value.
  /무조건|절대로|절대(?! ?(경로|값|주소|좌표|위치|시간|시각|오차|온도|참조|적|[A-Z]))|\[(중요|필수|경고)\]|(중요|필수|경고)!|\*\*(반드시|중요)|반드시(?=[^.\n]*!)/,
]);

export const shoutsIn = (text: string): string[] => [...new Set(text.normalize("NFC").match(SHOUT))];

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
function namespaceFindings(tools: readonly LintedTool[]): LintFinding[] {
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
  return [fault("namespace", bare, message)];
}

/**
 * Finds tools that a model will confuse. A tool that reads is never grouped with one that writes, which needs consent.
 */
function duplicateFindings(tools: readonly LintedTool[]): LintFinding[] {
  const families = [...groupBy(tools, familyOf)].flatMap(([family, members]) => {
    const fetchers = members.filter(({ name }) =>
      /^(get|fetch|retrieve|lookup)$/.test(wordsOf(name).find(isVerb) ?? ""),
    );
    return !family ? [] : members.length >= 3 ? [members] : fetchers.length > 1 ? [fetchers] : [];
  });
  const placed = new Set(families.flat());
  const rest = tools.filter((tool) => !placed.has(tool) && tool.description.trim());
  const sameInputs = groupBy(rest, ({ inputSchema }) => Object.keys(propertiesOf(inputSchema)).sort().join());
  const message = "These are near-duplicates. Make them one tool with an `action` parameter.";
  return [...families, ...[...sameInputs.values()].flatMap(groupSimilar)]
    .map((group) => [...new Set(group.map(({ name }) => name))])
    .filter((names) => names.length > 1)
    .map((names) => fault("duplicate", names, message));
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
