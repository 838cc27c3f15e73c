import { toJson } from "../../contract/safe-json.ts";
import type { ReportFlags } from "./flags.ts";

/** Prints a command's report in the format that was asked for. `text` gives what is safe for a terminal. */
export function report({ output }: Pick<ReportFlags, "output">, data: unknown, text: () => string): void {
  process.stdout.write(`${output === "json" ? toJson(data, 2) : text()}\n`);
}
