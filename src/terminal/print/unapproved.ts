import { toolLabel } from "../../contract/call.ts";
import type { UnapprovedCall } from "../../contract/gate.ts";
import { shellQuoted } from "../../contract/shell-quoted.ts";

/** One line that names the calls and the flags that would allow them. It is undefined if there is no such call. */
export function unapprovedText(denied: readonly UnapprovedCall[]): string | undefined {
  if (denied.length === 0) return undefined;
  const others = denied.filter(({ isEdit }) => !isEdit);
  const allowAll = allowFlags(denied);
  const allowOthers = others.length < denied.length ? allowFlags(others) : undefined;
  const ways = [allowOthers && ["--accept-edits", ...allowOthers], allowAll].flatMap((flags) => flags?.join(" ") ?? []);
  const names = [...new Set(denied.map(({ call }) => toolLabel(call)))].join(", ");
  return `${names} was denied because nobody could be asked. To allow it, pass ${[...ways, "--yes"].join(" or ")}`;
}

/** The flags that would allow these calls, if a few rules can. */
function allowFlags(denied: readonly UnapprovedCall[]): string[] | undefined {
  const rules = [...new Set(denied.flatMap(({ rules }) => rules))];
  if (rules.length > 5 || denied.some(({ rules }) => rules.length === 0)) return undefined;
  return rules.map((rule) => `--allow ${/^[\w.-]+$/.test(rule) ? rule : shellQuoted(rule)}`);
}
