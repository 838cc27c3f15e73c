import { UsageError } from "../../src/contract/errors.ts";
import type { Toolset } from "../../src/contract/tool.ts";
import { originOf } from "./browser/address.ts";

/** Refuses a rule about these toolsets that can never match, since it would deny nothing, in silence. */
export function checkRules(
  rules: readonly { text: string; tool: string; pattern?: string }[],
  toolsets: readonly Toolset[],
): void {
  const tools = toolsets.flatMap((toolset) => toolset.tools);
  for (const { text, tool, pattern } of rules) {
    const [family, member] = tool.split(".");
    const names = tools.filter(({ toolset }) => toolset?.name === family).map(({ name }) => name);
    if (names.length === 0) continue;
    const refuse = (why: string): never => {
      throw new UsageError(`The rule ${text} can never match. ${why}`);
    };
    if (member !== undefined && !member.includes("*") && !names.includes(member))
      refuse(`The ${family} has these members: ${names.join(", ")}.`);
    if (pattern === undefined) continue;
    if (family === "computer") refuse("A computer rule takes no pattern: write computer, or computer.screenshot.");
    if (!isOriginPattern(pattern))
      refuse(
        "A browser rule names an origin, in small letters and with no path: browser(https://example.com), browser(https://*.example.com) or browser(http://localhost:*).",
      );
  }
}

const isOriginPattern = (pattern: string): boolean =>
  pattern.includes("*")
    ? /^(https?\*?:\/\/|\*:\/\/|(?=\*))[a-z\d.:*[\]_-]+$/.test(pattern)
    : originOf(pattern) === pattern;
