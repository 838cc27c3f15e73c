import { toolLabel } from "../../contract/call.ts";
import type { UnapprovedCall } from "../../contract/gate.ts";
import { shellQuoted } from "../../contract/shell-quoted.ts";

/** One line that names the calls and the flags that would allow them. It is undefined if there is no such call. */
export function unapprovedText(denied: readonly UnapprovedCall[]): string | undefined {
  if (denied.length === 0) return undefined;
  const rules = [...new Set(denied.flatMap(({ rules }) => rules))];
  const canName = rules.length <= 5 && denied.every(({ rules }) => rules.length > 0);
  const flags = rules.map((rule) => `--allow ${/^[\w.-]+$/.test(rule) ? rule : shellQuoted(rule)}`).join(" ");
  const names = [...new Set(denied.map(({ call }) => toolLabel(call)))].join(", ");
  return `${names} was denied because nobody could be asked. To allow it, pass ${canName ? `${flags} or ` : ""}--yes`;
}
