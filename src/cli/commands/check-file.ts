import { toJson } from "../../contract/safe-json.ts";
import { type Audit, audit } from "../../features/check/audit.ts";
import { unshieldIntegers } from "../../features/check/long-integers.ts";
import { isFault } from "../../features/check/rules/findings.ts";
import { MAX_HISTORY_MB, readSaved, type Saved } from "../../features/check/saved.ts";
import { auditText, repairText } from "../../features/check/text.ts";
import { factsOf } from "../../model/models.ts";
import { callsPerReply } from "../../terminal/text/format.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { EXIT } from "../support/exit.ts";
import type { CheckFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";

export async function checkFile(path: string, flags: CheckFlags): Promise<void> {
  const name = inputName(path);
  const text = await readInput(path, MAX_HISTORY_MB);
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
