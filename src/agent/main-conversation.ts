import type { RunTasks } from "../../tools/built-in/delegate.ts";
import { attempt } from "../contract/errors.ts";
import type { Emit } from "../contract/event.ts";
import type { Mode } from "../contract/gate.ts";
import { hookCaller } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { HookSession } from "../hooks/hooks.ts";
import { BackgroundJobs } from "../loop/background-jobs.ts";
import { Conversation } from "../loop/conversation.ts";
import type { History } from "../loop/history.ts";
import type { Policy } from "../policy/policy.ts";
import { changedPaths } from "../session/saved-changes.ts";
import type { Session } from "../session/session.ts";
import { OwnCommands } from "./attachments.ts";
import { taskRunner } from "./delegation.ts";
import { dispatcherFor, type Runtime, setupFor } from "./runtime.ts";
import type { Settings } from "./settings.ts";

/** The conversation that the user speaks in, and all that ends with it. */
export interface MainConversation {
  readonly session: Session;
  readonly conversation: Conversation;
  readonly dispatcher: Dispatcher;
  readonly jobs: BackgroundJobs;
  readonly ownCommands: OwnCommands;
  readonly runTasks: RunTasks;
}

export function openMain(
  runtime: Runtime,
  session: Session,
  source: HookSession["source"],
  overBudget: () => string | undefined,
): MainConversation {
  const { id, stored, history } = session;
  const { settings, emit } = runtime;
  const hooks = runtime.hooks?.forSession({
    id,
    journal: stored?.journal,
    source,
    permissionMode: () => permissionModeOf(dispatcher.policy.mode, settings),
    caller: () => hookCaller(dispatcher),
  });
  // A conversation without messages is not saved, so its first turn records what has been chosen until then.
  const onConsentChange = (): void => {
    if (history.messages.length > 0) saveConsent(settings, dispatcher.policy, history);
  };
  const dispatcher: Dispatcher = { ...dispatcherFor(runtime, session, onConsentChange), hooks };
  restoreConsent(settings, dispatcher.policy, history, emit);
  const setup = { ...setupFor(runtime, dispatcher, history), overBudget };
  const jobs = new BackgroundJobs(history, emit);
  // Only the saved record knows which changes have been undone.
  const changedFiles = (): readonly string[] =>
    (stored && !session.refusal?.() && attempt(() => changedPaths(stored, dispatcher.root))) || setup.changedFiles();
  const conversation = new Conversation({ ...setup, jobs, hooks, changedFiles });
  const runTasks = taskRunner(runtime, setup);
  return { session, conversation, dispatcher, jobs, ownCommands: new OwnCommands(), runTasks };
}

/** The mode, by the name that hooks know from Claude Code. */
function permissionModeOf(mode: Mode, { permissions }: Settings): string {
  if (mode === "read-only") return "plan";
  if (permissions.yes) return "bypassPermissions";
  return mode === "accept-edits" ? "acceptEdits" : "default";
}

const MODE_TEXTS: Record<Mode, string> = {
  ask: "changes ask first",
  "accept-edits": "edits are accepted",
  "read-only": "it is read-only",
};

/** Records the mode and the conversation's rules, if they differ from what a resume would find. */
export function saveConsent({ options, config }: Settings, policy: Policy, history: History): void {
  const consent = policy.conversationConsent;
  const saved = history.consent ?? { mode: config.accept_edits ? "accept-edits" : "ask", rules: [] };
  if (options.keepsConsent && JSON.stringify(consent) !== JSON.stringify(saved))
    history.record({ type: "consent", ...consent });
}

/** Gives a resumed conversation its mode and rules back, and says so. A flag that names a mode wins. */
function restoreConsent({ options }: Settings, policy: Policy, { consent }: History, emit: Emit): void {
  if (!options.keepsConsent || !consent) return;
  const { mode, rules } = consent;
  const restoresMode = !options.readOnly && !options.acceptEdits && mode !== policy.mode;
  policy.restore({ mode: restoresMode ? mode : policy.mode, rules });
  const restored = [
    ...(restoresMode ? [`${MODE_TEXTS[mode]} (Shift+Tab changes that)`] : []),
    ...(rules.length > 0 ? [`it allows ${rules.join(", ")} (see /rules)`] : []),
  ];
  if (restored.length > 0)
    emit({ type: "notice", level: "info", text: `This conversation goes on as before: ${restored.join(", and ")}.` });
}
