import { type Audit, audit } from "../../check/audit.ts";
import { unshieldIntegers } from "../../check/long-integers.ts";
import { isFault } from "../../check/rules/findings.ts";
import { readSaved, type Saved } from "../../check/saved.ts";
import { auditText, repairText } from "../../check/text.ts";
import { factsOf } from "../../model/models.ts";
import { toJson } from "../../print/json.ts";
import { callsPerReply } from "../../view/format.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import type { CheckFlags } from "../arguments/checks.ts";
import { EXIT } from "../exit.ts";
import { report } from "../report.ts";

/** Twice what a request may be, since a saved one is often indented. */
export const MOST_HISTORY_MB = 64;

export async function checkFile(path: string, flags: CheckFlags): Promise<void> {
  const name = inputName(path);
  const text = await readInput(path, MOST_HISTORY_MB);
  const saved = readSaved(text, name);
  const audited = audit(saved.body, { parallel: !flags.disableParallel, model: flags.model, factsOf });
  const { findings, unchecked, calls } = audited;
  if (flags.fix) {
    process.stdout.write(`${unshieldIntegers(inShape(saved, audited, /\n./.test(text.trim())))}\n`);
    process.stderr.write(`${repairText(audited)}\n`);
    if (findings.some(({ level, fixable }) => level === "error" && !fixable)) process.exitCode = EXIT.fault;
    return;
  }
  const ok = !findings.some(isFault);
  const messages = saved.body.messages.length;
  const data = { ok, messages, calls, calls_per_reply: callsPerReply(audited), findings, unchecked };
  report(flags, data, () => auditText(audited, name, messages));
  if (!ok) process.exitCode = EXIT.fault;
}

function inShape({ shape }: Saved, { repaired }: Audit, isIndented: boolean): string {
  if (shape === "lines") return repaired.messages.map((message) => toJson(message)).join("\n");
  return toJson(shape === "array" ? repaired.messages : repaired, isIndented ? 2 : undefined);
}
