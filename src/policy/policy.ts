import { kindOf, type PathIdentity } from "../contract/footprint.ts";
import { type Mentioned, mentionsOf, type Need, needsOf, pathsOf, type Subject } from "./needs.ts";
import { PathConcerns, type Territory } from "./paths.ts";
import { checkIsOneRule, matchesText, parseRule, pathMatcher, type Rule, spellingsOf, withoutQuotes } from "./rule.ts";
import { isSecret } from "./secrets.ts";

export interface Permissions {
  readonly yes?: boolean;
  readonly readOnly?: boolean;
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
}

export type Verdict =
  | { readonly kind: "allow" }
  | { readonly kind: "deny"; readonly by: "rule" | "read-only"; readonly why: string }
  | { readonly kind: "ask"; readonly concern?: string; readonly rules: readonly string[] };

interface PathRule extends Rule {
  readonly matchesPath: (real: string) => boolean;
}

/** Consent: whether a call may run, must not, or is for a person to decide. It has no say in order. */
export class Policy {
  readonly #permissions: Permissions;
  readonly #root: string;
  readonly #concerns: PathConcerns;
  readonly #allow = new Map<string, PathRule>();
  readonly #deny: readonly PathRule[];

  constructor(territory: Territory, permissions: Permissions) {
    this.#permissions = permissions;
    this.#root = territory.root;
    this.#concerns = new PathConcerns(territory);
    permissions.deny?.forEach(checkIsOneRule);
    this.#deny = (permissions.deny ?? []).map((text) => this.#compile(text, true));
    this.allow(permissions.allow ?? []);
  }

  allow(rules: readonly string[]): void {
    for (const text of rules) if (!this.#allow.has(text)) this.#allow.set(text, this.#compile(text, false));
  }

  judge(subject: Subject): Verdict {
    // They are looked up on the disk, so only if some rule needs them, and then once.
    let mentioned: Mentioned[] | undefined;
    const mentions = (): Mentioned[] => (mentioned ??= mentionsOf(subject, this.#root));
    const denial = this.#deny.find((rule) => denies(rule, subject, mentions));
    if (denial) return { kind: "deny", by: "rule", why: `the user's rule ${denial.text}` };
    if (this.#permissions.readOnly && kindOf(subject.footprint) !== "observation") {
      return { kind: "deny", by: "read-only", why: "read-only mode, in which only calls known to change nothing run" };
    }
    if (this.#permissions.yes) return { kind: "allow" };

    const needs = needsOf(subject, mentions(), this.#root, this.#concerns);
    if (needs.length === 0) return { kind: "allow" };
    const rules = [...this.#allow.values()].filter((rule) => namesTool(rule, subject));
    const open = needs.filter((need) => !rules.some((rule) => covers(rule, need)));
    if (open.length === 0) return { kind: "allow" };
    return { kind: "ask", concern: open.find((need) => need.concern)?.concern, rules: offersFor(subject, open) };
  }

  maySearch(real: string): boolean {
    const path = { real, links: [] };
    return !this.#concerns.isSecret(path) && !this.#deny.some((rule) => guardsReading(rule) && deniesPath(rule, path));
  }

  #compile(text: string, loosely: boolean): PathRule {
    const rule = parseRule(text);
    let matcher: PathRule["matchesPath"] | undefined;
    // Made on first use, since a command's pattern is no glob.
    const matchesPath = (real: string): boolean => {
      matcher ??= pathMatcher(this.#root, withoutQuotes(rule.pattern ?? "/"), { loosely });
      return matcher(real);
    };
    return { ...rule, matchesPath };
  }
}

const namesTool = (rule: Rule, { names }: Subject): boolean => names.some((name) => matchesText(rule.tool, name));

// A path that is kept from read_file is kept from `cat` and from searches too.
const guardsReading = ({ tool, pattern }: Rule): boolean =>
  matchesText(tool, "read_file") || (matchesText(tool, "search_files") && pattern !== undefined);

function deniesPath(rule: PathRule, { real, links }: Pick<PathIdentity, "real" | "links">): boolean {
  return [real, ...links].some(rule.matchesPath);
}

function denies(rule: PathRule, subject: Subject, mentions: () => Mentioned[]): boolean {
  const { pattern } = rule;
  const { footprint, target } = subject;
  if (matchesText(rule.tool, "read_file")) {
    const mentioned = pattern === undefined ? [] : mentions();
    if ([...pathsOf(subject, "reads"), ...mentioned].some((path) => deniesPath(rule, path))) return true;
  }
  if (!namesTool(rule, subject)) return false;
  if (pattern === undefined) return true;
  const spellings = spellingsOf(pattern);
  if (target) return target.deny.some((text) => spellings.some((it) => matchesText(it, text.normalize("NFC"))));
  // Nothing shows that an undeclared call stays clear of the pattern.
  if (kindOf(footprint) === "unknown") return true;
  const namesKey = (key: string): boolean => spellings.some((it) => matchesText(it.toLowerCase(), key.toLowerCase()));
  const resources = [...(footprint.reads ?? []), ...(footprint.writes ?? [])];
  return (
    resources.some((it) => it.kind === "key" && namesKey(it.key)) ||
    [...pathsOf(subject, "reads"), ...pathsOf(subject, "writes")].some((path) => deniesPath(rule, path))
  );
}

function covers({ pattern, matchesPath }: PathRule, { byName, text, path, secret, offer }: Need): boolean {
  if (pattern === undefined) return byName;
  const isExact = pattern === text || (path !== undefined && offer?.includes(pattern));
  if (secret && !isExact && !pattern.split(/[\s'"=]/).some(isSecret)) return false;
  if (text !== undefined) return matchesText(pattern, text.normalize("NFC"));
  return path !== undefined && matchesPath(path);
}

function offersFor({ names: [name] }: Subject, needs: readonly Need[]): string[] {
  if (needs.some(({ offer }) => offer?.length === 0)) return [];
  return [...new Set(needs.flatMap(({ offer }) => offer?.map((pattern) => `${name}(${pattern})`) ?? name))];
}
