import type { Emit } from "../contract/event.ts";
import type { ConversationConsent, Mode } from "../contract/gate.ts";
import type { History } from "../loop/history.ts";
import type { Policy } from "../policy/policy.ts";
import type { Settings } from "./settings.ts";

const MODE_TEXTS: Record<Mode, string> = {
  ask: "changes ask first",
  "accept-edits": "edits are accepted",
  "read-only": "it is read-only",
};

/** What a conversation has until the user chooses something else, by a flag or a key. */
const usualConsent = ({ config }: Settings): ConversationConsent => ({
  mode: config.accept_edits ? "accept-edits" : "ask",
  rules: [],
});

/** Records the mode and the conversation's rules, if they differ from what a resume would find. */
export function saveConsent(settings: Settings, policy: Policy, history: History): void {
  const consent = policy.conversationConsent;
  const isSaved = JSON.stringify(consent) === JSON.stringify(history.consent ?? usualConsent(settings));
  if (settings.options.keepsConsent && !isSaved) history.record({ type: "consent", ...consent });
}

/** Gives a resumed conversation its mode and rules back, and says so. A flag that names a mode wins. */
export function restoreConsent({ options }: Settings, policy: Policy, { consent }: History, emit: Emit): void {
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
