import type { Warn } from "../contract/event.ts";
import { kindOf } from "../contract/footprint.ts";
import type { ConversationConsent, Mode } from "../contract/gate.ts";
import type { Approvals, Tool } from "../contract/tool.ts";
import { displayPath, identify } from "../workspace/identity.ts";
import { asksByDefault, denies, mentionsOf, offersFor, openNeeds, type Subject } from "./needs.ts";
import { type AgentPaths, PathConcerns } from "./path-concerns.ts";
import { compileRule, compileRules, EDITING_TOOLS, type PathRule, type Permissions } from "./permissions.ts";
import { checkIsOneRule, matchesText, type Rule } from "./rule.ts";
import { removeSavedRule, savedRules, saveRule } from "./saved-rules.ts";

export type PolicyDecision =
  | { readonly kind: "allow" }
  | { readonly kind: "deny"; readonly by: "rule" | "read-only"; readonly why: string }
  | { readonly kind: "ask"; readonly concern?: string; readonly rules: readonly string[]; readonly isEdit?: boolean };

/** What a policy tells its owner. */
interface PolicyListener {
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
  /** The rules from the gate, by their text, and those of them that are saved for the workspace. */
  readonly #fromGate = new Map<string, PathRule>();
  readonly #saved: Set<string>;
  readonly #listener: PolicyListener;
  /** The mode that the flags and the config choose. */
  readonly startingMode: Mode;
  readonly approvals: Approvals = new Set<string>();
  #mode: Mode;
  #hasWarnedOfOverlay = false;

  constructor(paths: AgentPaths, permissions: Permissions, listener: PolicyListener = {}) {
    const { readOnly, acceptEdits, cannotUndo, ignoresSavedRules } = permissions;
    const modeForChanges = acceptEdits && !cannotUndo ? "accept-edits" : "ask";
    this.#mode = this.startingMode = readOnly ? "read-only" : modeForChanges;
    this.#listener = listener;
    this.#permissions = permissions;
    this.#root = paths.root;
    this.#concerns = new PathConcerns(paths);
    this.#deny = compileRules(paths.root, permissions, "deny");
    this.#deny.forEach(checkIsOneRule);
    this.#allow = compileRules(paths.root, permissions, "allow");
    this.#saved = new Set(ignoresSavedRules ? [] : savedRules(paths.root));
    this.#add(this.#saved);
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
    this.#concerns.handedOver.add(identify(this.#root, file).real);
  }

  /** What a later run needs to continue this conversation with the same consent. */
  get conversationConsent(): ConversationConsent {
    return { mode: this.#mode, rules: [...this.#fromGate.keys()].filter((rule) => !this.#saved.has(rule)) };
  }

  /** Takes over an earlier run's `conversationConsent`. The listener is not told, since nothing new was chosen. */
  restore({ mode, rules }: ConversationConsent): void {
    this.#mode = mode;
    this.#add(rules);
  }

  /** Adds rules for this conversation. */
  allow(rules: readonly string[]): void {
    this.#add(rules);
    this.#listener.onChange?.();
  }

  /** Adds rules for this and every later conversation in the workspace. Throws if they cannot be stored. */
  save(rules: readonly string[]): void {
    for (const rule of rules) saveRule(this.#root, rule);
    for (const rule of rules) this.#saved.add(rule);
    this.allow(rules);
  }

  /** Takes back a rule that was added at the gate. */
  forget(rule: string): void {
    removeSavedRule(this.#root, rule);
    this.#saved.delete(rule);
    this.#fromGate.delete(rule);
    this.#listener.onChange?.();
  }

  /** The rules that were added at the gate. */
  get gateRules(): { saved: string[]; forConversation: string[] } {
    const saved = [...new Set([...savedRules(this.#root), ...this.#saved])].sort();
    return { saved, forConversation: [...this.#fromGate.keys()].filter((rule) => !saved.includes(rule)) };
  }

  /** With `readOnly`, the call has only the rights of read-only mode, whatever the permissions say. */
  decide(subject: Subject, { readOnly = false } = {}): PolicyDecision {
    const mentions = mentionsOf(subject, this.#root);
    const denial = this.#deny.find((rule) => denies(rule, subject, mentions));
    if (denial) return { kind: "deny", by: "rule", why: `the user's rule ${denial.text}` };
    if ((readOnly || this.#mode === "read-only") && kindOf(subject.footprint) !== "observation") {
      const why = `read-only mode, in which only calls known to change nothing run${subject.concern ? `: it ${subject.concern}` : ""}`;
      return { kind: "deny", by: "read-only", why };
    }
    const { hook } = subject;
    if (hook?.decision === "ask")
      return { kind: "ask", concern: `is held by a hook${hook.reason ? `: ${hook.reason}` : ""}`, rules: [] };
    const isRemembered = subject.approvalKey !== undefined && this.approvals.has(subject.approvalKey);
    if (this.#permissions.yes || isRemembered) return { kind: "allow" };

    const open = openNeeds(subject, mentions(), this.#allowRules, this.#concerns);
    // Accepting edits covers a file tool's path that is in the workspace, and neither protected nor secret.
    // A command's paths are checked in the same way when its changes are applied.
    const { access, sandboxed } = subject.footprint;
    const concern = open.find((need) => need.concern)?.concern;
    const isCovered = access === "workspace-write" ? sandboxed : subject.supportsDryRun && !concern;
    const isEdit = isCovered && !this.#permissions.cannotUndo;
    if (open.length === 0 || (isEdit && this.#mode === "accept-edits")) return { kind: "allow" };
    if (subject.lacksOverlay && this.#mode === "accept-edits" && !this.#hasWarnedOfOverlay) {
      this.#hasWarnedOfOverlay = true;
      this.#listener.warn?.(NO_OVERLAY);
    }
    const rules = offersFor(subject, open);
    return { kind: "ask", concern: concern ?? subject.concern, rules, ...(isEdit && { isEdit }) };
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
    const rule = this.#deny.find((it) => it.guardsChanging && it.matchesPath(real));
    if (rule) return `writes ${shown}, which the user's rule ${rule.text} denies`;
    return this.#concerns.ofWrite(path) ?? (this.#concerns.isSecret(path) ? `writes a secret: ${shown}` : undefined);
  }

  maySearch(real: string): boolean {
    if (this.#concerns.isSecret({ real, links: [] })) return false;
    return !this.#deny.some((rule) => rule.guardsReading && rule.matchesPath(real));
  }

  get #allowRules(): PathRule[] {
    return [...this.#allow, ...this.#fromGate.values()];
  }

  #add(rules: Iterable<string>): void {
    for (const text of rules)
      if (!this.#fromGate.has(text)) this.#fromGate.set(text, compileRule(text, this.#root, "allow"));
  }
}

const NO_OVERLAY =
  "Accepting edits covers only the file tools here. Commands that change files still ask, because there is no sandbox with an overlay to hold them to the workspace. `parallel-agent sandbox` says more.";
