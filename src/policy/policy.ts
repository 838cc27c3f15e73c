import type { Warn } from "../contract/event.ts";
import { kindOf } from "../contract/footprint.ts";
import type { ConversationConsent, Mode } from "../contract/gate.ts";
import { type Approvals, exactPattern, type Tool } from "../contract/tool.ts";
import { displayPath } from "../workspace/identity.ts";
import { looksSecret } from "../workspace/secrets.ts";
import {
  type AgentPaths,
  asksByDefault,
  type Mentioned,
  mentionsOf,
  type Need,
  needsOf,
  PathConcerns,
  pathsOf,
  type Subject,
} from "./needs.ts";
import {
  compileRule,
  compileRules,
  deniesPath,
  EDITING_TOOLS,
  guardsChanging,
  guardsReading,
  type PathRule,
  type Permissions,
  rulesOf,
  SavedRules,
  startingMode,
} from "./permissions.ts";
import {
  CONFINED,
  checkIsOneRule,
  deniesText,
  globIn,
  matchesText,
  namesKey,
  type Rule,
  spellsOut,
  withoutConfinement,
} from "./rule.ts";

export type PolicyDecision =
  | { readonly kind: "allow" }
  | { readonly kind: "deny"; readonly by: "rule" | "read-only"; readonly why: string }
  | { readonly kind: "ask"; readonly concern?: string; readonly rules: readonly string[]; readonly isEdit?: boolean };

/** What a policy tells its owner. */
export interface PolicyListener {
  /** The mode or the conversation's rules have changed. */
  onChange?(): void;
  warn?: Warn;
}

/** Decides whether a call may run, must not run, or needs a person's consent. It does not decide when a call runs. */
export class Policy {
  readonly #permissions: Permissions;
  readonly #root: string;
  readonly #concerns: PathConcerns;
  readonly #allow: readonly PathRule[];
  readonly #deny: readonly PathRule[];
  readonly #store: SavedRules;
  /** The rules from the gate, by their text: those for this conversation, and those saved for the workspace. */
  readonly #granted = new Map<string, PathRule>();
  readonly #saved = new Map<string, PathRule>();
  readonly #listener: PolicyListener;
  /** The mode that the flags and the config choose. */
  readonly startingMode: Mode;
  readonly approvals: Approvals = new Set<string>();
  #mode: Mode;
  #hasWarnedOfOverlay = false;

  constructor(paths: AgentPaths, permissions: Permissions, listener: PolicyListener = {}) {
    this.#listener = listener;
    this.#mode = this.startingMode = startingMode(permissions);
    const { root } = paths;
    this.#permissions = permissions;
    this.#root = root;
    this.#concerns = new PathConcerns(paths);
    rulesOf(permissions, "deny").forEach(checkIsOneRule);
    this.#deny = compileRules(root, permissions, "deny");
    this.#allow = compileRules(root, permissions, "allow");
    this.#store = new SavedRules(root);
    if (!permissions.ignoresSavedRules) this.#add(this.#store.list(), this.#saved);
  }

  get mode(): Mode {
    return this.#mode;
  }

  /** The mode that follows in the user's cycle. Under `--yes`, accepting edits would be the same as asking. */
  get nextMode(): Mode {
    if (this.#mode !== "ask") return this.#mode === "read-only" ? "ask" : "read-only";
    return this.#permissions.yes || this.#permissions.cannotUndo ? "read-only" : "accept-edits";
  }

  setMode(mode: Mode): void {
    this.#mode = mode;
    this.#listener.onChange?.();
  }

  allowReading(file: string): void {
    this.#concerns.allowReading(file);
  }

  /** What a later run needs to continue this conversation with the same consent. */
  get conversationConsent(): ConversationConsent {
    return { mode: this.#mode, rules: [...this.#granted.keys()].filter((rule) => !this.#saved.has(rule)) };
  }

  /** Takes over an earlier run's `conversationConsent`. The listener is not told, since nothing new was chosen. */
  restore({ mode, rules }: ConversationConsent): void {
    this.#mode = mode;
    this.#add(rules, this.#granted);
  }

  /** Adds rules for this conversation. */
  allow(rules: readonly string[]): void {
    this.#add(rules, this.#granted);
    this.#listener.onChange?.();
  }

  /** Adds rules for this and every later conversation in the workspace. Throws if they cannot be stored. */
  save(rules: readonly string[]): void {
    for (const rule of rules) this.#store.add(rule);
    this.#add(rules, this.#saved);
    this.#listener.onChange?.();
  }

  /** Takes back a rule that was added at the gate. */
  forget(rule: string): void {
    this.#store.remove(rule);
    this.#saved.delete(rule);
    this.#granted.delete(rule);
    this.#listener.onChange?.();
  }

  /** The rules that were added at the gate. */
  get gateRules(): { saved: string[]; forConversation: string[] } {
    const saved = [...new Set([...this.#store.list(), ...this.#saved.keys()])].sort();
    return { saved, forConversation: [...this.#granted.keys()].filter((rule) => !saved.includes(rule)) };
  }

  /** With `readOnly`, the call has only the rights of read-only mode, whatever the permissions say. */
  decide(subject: Subject, { readOnly = false } = {}): PolicyDecision {
    // Resolving mentions reads the disk, so it is done at most once, and only when they are needed.
    let mentioned: Mentioned[] | undefined;
    const mentions = (): Mentioned[] => (mentioned ??= mentionsOf(subject, this.#root));
    const denial = this.#deny.find((rule) => denies(rule, subject, mentions));
    if (denial) return { kind: "deny", by: "rule", why: `the user's rule ${denial.text}` };
    if ((readOnly || this.#mode === "read-only") && kindOf(subject.footprint) !== "observation") {
      const why = `read-only mode, in which only calls known to change nothing run${subject.concern ? `: it ${subject.concern}` : ""}`;
      return { kind: "deny", by: "read-only", why };
    }
    const { hook } = subject;
    if (hook?.decision === "ask") return { kind: "ask", concern: hook.reason ?? "is held by a hook", rules: [] };
    const isRemembered = subject.approvalKey !== undefined && this.approvals.has(subject.approvalKey);
    if (this.#permissions.yes || isRemembered) return { kind: "allow" };

    const needs = needsOf(subject, mentions(), this.#root, this.#concerns);
    const rules = this.#allowRules.filter((rule) => namesTool(rule, subject));
    const open = needs.filter(
      (need) => !(hook && need.byName && !need.secret) && !rules.some((rule) => covers(rule, need, subject)),
    );
    const isEdit = !this.#permissions.cannotUndo && isCoveredEdit(subject, open);
    if (open.length === 0 || (isEdit && this.#mode === "accept-edits")) return { kind: "allow" };
    if (subject.lacksOverlay && this.#mode === "accept-edits" && !this.#hasWarnedOfOverlay) {
      this.#hasWarnedOfOverlay = true;
      this.#listener.warn?.(NO_OVERLAY);
    }
    return {
      kind: "ask",
      concern: open.find((need) => need.concern)?.concern ?? subject.concern,
      rules: offersFor(subject, open),
      ...(isEdit && { isEdit }),
    };
  }

  /** Says in a few words whether a tool's usual call asks. One that reads a secret or leaves the workspace always does. */
  describe({ name, observesOnly = false, approval, footprintVaries }: Tool): string {
    const naming = (rules: readonly Rule[]): Rule[] => rules.filter(({ tool }) => matchesText(tool, name));
    const [allowing, denying] = [naming(this.#allowRules), naming(this.#deny)];
    const coversTool = ({ pattern }: Rule): boolean => pattern === undefined;
    if (denying.some(coversTool)) return "denied";
    if (this.#mode === "read-only" && !observesOnly) return footprintVaries ? "changes denied" : "denied";
    const isAccepted = this.#permissions.yes || (EDITING_TOOLS.includes(name) && this.#mode === "accept-edits");
    const patterns = (verb: string, rules: readonly Rule[]): string[] =>
      rules.length > 0 ? [`${verb} ${rules.map(({ pattern }) => pattern).join(", ")}`] : [];
    const usual =
      isAccepted || !asksByDefault(approval, observesOnly) || allowing.some(coversTool)
        ? ["runs"]
        : [footprintVaries && !approval ? "asks to change" : "asks", ...patterns("allows", allowing)];
    return [...usual, ...patterns("denies", denying)].join("; ");
  }

  /**
   * Says why a `workspace-write` command may not change a path, if it may not. The text follows the word "it".
   * The path's folder is real, and its last name is not followed. `isLink` is set if it becomes a symlink.
   */
  whyCommandMayNotChange(real: string, { isLink = false } = {}): string | undefined {
    const path = { real, links: [], isLink };
    const shown = displayPath(this.#root, real);
    const rule = this.#deny.find((it) => guardsChanging(it) && deniesPath(it, path));
    if (rule) return `writes ${shown}, which the user's rule ${rule.text} denies`;
    return this.#concerns.ofWrite(path) ?? (this.#concerns.isSecret(path) ? `writes a secret: ${shown}` : undefined);
  }

  maySearch(real: string): boolean {
    const path = { real, links: [] };
    return !this.#concerns.isSecret(path) && !this.#deny.some((rule) => guardsReading(rule) && deniesPath(rule, path));
  }

  get #allowRules(): PathRule[] {
    return [...this.#allow, ...this.#granted.values(), ...this.#saved.values()];
  }

  #add(rules: readonly string[], to: Map<string, PathRule>): void {
    for (const text of rules) if (!to.has(text)) to.set(text, compileRule(text, this.#root, "allow"));
  }
}

const NO_OVERLAY =
  "Accepting edits covers only the file tools here. Commands that change files still ask, because there is no sandbox with an overlay to hold them to the workspace. `parallel-agent sandbox` says more.";

/**
 * Whether accepting edits covers what is still open about a call. A file tool's path must be in the workspace, and
 * neither protected nor secret. A command's paths are checked in the same way when its changes are applied.
 */
function isCoveredEdit({ footprint, supportsDryRun }: Subject, open: readonly Need[]): boolean {
  if (footprint.access === "workspace-write") return footprint.sandboxed === true;
  return supportsDryRun === true && open.every(({ concern }) => !concern);
}

const namesTool = (rule: Rule, { names }: Subject): boolean => names.some((name) => matchesText(rule.tool, name));

function denies(rule: PathRule, subject: Subject, mentions: () => Mentioned[]): boolean {
  const { pattern } = rule;
  const { footprint, target } = subject;
  if (matchesText(rule.tool, "read_file")) {
    const mentioned = pattern === undefined ? [] : mentions();
    if ([...pathsOf(subject, footprint.reads), ...mentioned].some((path) => deniesPath(rule, path))) return true;
  }
  // Either editing tool can make any change to a file, so a path that is kept from one file tool is kept from both.
  const isEdit = EDITING_TOOLS.includes(subject.names[0]) && pattern !== undefined && guardsChanging(rule);
  if (!namesTool(rule, subject) && !isEdit) return false;
  if (pattern === undefined) return true;
  if (target) return target.deny.some((text) => deniesText(pattern, text));
  // A call that does not say what it writes might touch what the pattern names, so the rule denies it.
  const writesAnything = footprint.writes?.some(({ kind }) => kind === "everything" || kind === "every-path");
  if (kindOf(footprint) === "unknown" || writesAnything) return true;
  const resources = [...(footprint.reads ?? []), ...(footprint.writes ?? [])];
  return (
    resources.some((it) => it.kind === "key" && namesKey(pattern, it.key)) ||
    [...pathsOf(subject, resources), ...mentions()].some((path) => deniesPath(rule, path))
  );
}

function covers({ pattern: written, matchesPath }: PathRule, need: Need, { footprint }: Subject): boolean {
  const { byName, text, shorter, path, secret, hazards = [], offer } = need;
  if (written === undefined) return byName;
  const pattern = footprint.access === "workspace-write" ? withoutConfinement(written) : written;
  const isExact =
    [text, shorter].some((it) => it !== undefined && pattern === exactPattern(it.normalize("NFC"))) ||
    ((path !== undefined || secret) && offer?.includes(pattern));
  if (!isExact && !hazards.every((word) => spellsOut(pattern, word))) return false;
  if (
    secret &&
    !isExact &&
    !globIn(pattern)
      .split(/[\s'"=]/)
      .some((word) => looksSecret(word))
  )
    return false;
  if (text !== undefined) return [text, shorter ?? text].some((it) => matchesText(pattern, it.normalize("NFC")));
  return path !== undefined && matchesPath(path);
}

function offersFor({ names: [name], footprint }: Subject, needs: readonly Need[]): string[] {
  if (needs.some(({ offer }) => offer?.length === 0)) return [];
  // The user saw a command that the sandbox confines, so the rule does not cover the same words outside it.
  const start = footprint.access === "workspace-write" ? `${CONFINED} ` : "";
  return [...new Set(needs.flatMap(({ offer }) => offer?.map((pattern) => `${name}(${start}${pattern})`) ?? name))];
}
