import type { Fields } from "../../contract/json.ts";
import { toJson } from "../../contract/safe-json.ts";
import { callsPerReply } from "../../terminal/text/format.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { type Audit, type AuditOptions, audit } from "./audit.ts";
import { isFault } from "./rules/findings.ts";
import { MAX_HISTORY_MB, readSaved, type SavedHistory, unshieldIntegers } from "./saved-history.ts";
import { auditText, repairText } from "./text.ts";

export interface CheckedHistory {
  /** What `--output json` prints. */
  readonly data: Fields & { readonly ok: boolean };
  readonly isRepairable: boolean;
  text(): string;
  /** The repaired history, in the layout of the file that it came from. */
  repaired(): string;
  repairText(): string;
}

export async function checkHistory(path: string, options: AuditOptions): Promise<CheckedHistory> {
  const name = inputName(path);
  const text = await readInput(path, MAX_HISTORY_MB);
  const saved = readSaved(text, name);
  const audited = audit(saved.body, options);
  const { findings, unchecked, calls } = audited;
  const messages = saved.body.messages.length;
  return {
    data: {
      ok: !findings.some(isFault),
      messages,
      calls,
      calls_per_reply: callsPerReply(audited),
      findings,
      unchecked,
    },
    isRepairable: findings.every(({ level, fixable }) => level !== "error" || fixable),
    text: () => auditText(audited, name, messages),
    repaired: () => unshieldIntegers(inLayout(saved, audited, /\n./.test(text.trim()))),
    repairText: () => repairText(audited),
  };
}

function inLayout({ layout }: SavedHistory, { repaired }: Audit, isIndented: boolean): string {
  if (layout === "lines") return repaired.messages.map((message) => toJson(message)).join("\n");
  return toJson(layout === "array" ? repaired.messages : repaired, isIndented ? 2 : undefined);
}
