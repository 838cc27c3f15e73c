import { FIND_SWITCHES, FIND_TESTS, GIT_FORMS, PROGRAMS, type Usage } from "./allowlist.ts";
import type { Line, SimpleCommand } from "./parse.ts";

/** If the line is proven to change nothing, the paths that it names. Whether those may be read is for the policy. */
export function harmlessReads(line: Line): string[] | undefined {
  if (!line.isPlain) return undefined;
  const reads = line.commands.map(readsOf);
  return reads.every((paths) => paths !== undefined) ? reads.flat() : undefined;
}

export function readsOf({ words, assignments }: SimpleCommand): string[] | undefined {
  if (assignments.length > 0 || !words.every((word) => word !== undefined)) return undefined;
  const [program = "", ...args] = words;
  const paths = program === "find" ? findReads(args) : usageReads(program, args);
  // The shell has left this tilde alone, so it is a name in the workspace.
  return paths?.map((path) => (path.startsWith("~") ? `./${path}` : path));
}

function usageReads(program: string, all: readonly string[]): string[] | undefined {
  const words = program === "git" && all[0] === "--no-pager" ? all.slice(1) : all;
  const [usage, args] =
    program === "git" ? [GIT_FORMS.get(words[0] ?? ""), words.slice(1)] : [PROGRAMS.get(program), words];
  const parsed = usage && parseArguments(usage, args);
  if (!usage || !parsed) return undefined;
  const { flags, operands } = parsed;
  if (usage.needsOneOf && !usage.needsOneOf.some((flag) => flags.has(flag))) return undefined;
  if (operands.length > (usage.mostOperands ?? Infinity) || args.some((arg) => usage.refuses?.test(arg)))
    return undefined;
  if (usage.operands === "text") return [];
  return operands
    .slice(usage.operands === "pattern, then paths" && !flags.has("-e") ? 1 : 0)
    .filter((path) => path !== "-");
}

/** Nothing, if there is a flag that the usage does not list. */
function parseArguments(usage: Usage, args: readonly string[]): { flags: Set<string>; operands: string[] } | undefined {
  const { switches = "", valued = "", long = [] } = usage;
  const flags = new Set<string>();
  const operands: string[] = [];
  const rest = args.toReversed();
  for (let arg = rest.pop(); arg !== undefined; arg = rest.pop()) {
    if (arg === "--") operands.push(...rest.splice(0).reverse());
    else if (!/^-./s.test(arg)) operands.push(arg);
    else if (arg.startsWith("--")) {
      const name = arg.replace(/=.*/s, "=");
      if (!long.includes(name)) return undefined;
      flags.add(name);
    } else if (!(usage.takesCount && /^-\d+$/.test(arg))) {
      for (const [index, letter] of [...arg.slice(1)].entries()) {
        flags.add(`-${letter}`);
        if (switches.includes(letter)) continue;
        if (!valued.includes(letter)) return undefined;
        // Where flags end at the first operand, as on BSD, this value would be a file that nobody has judged.
        if (operands.length > 0 && usage.operands !== "text") return undefined;
        if (index + 2 === arg.length) rest.pop();
        break;
      }
    }
  }
  return { flags, operands };
}

function findReads(args: readonly string[]): string[] | undefined {
  const first = args.findIndex((arg) => /^[-(!]/.test(arg));
  const expression = first < 0 ? [] : args.slice(first);
  for (let index = 0; index < expression.length; index++) {
    const word = expression[index] ?? "";
    if (FIND_TESTS.has(word)) index++;
    else if (!FIND_SWITCHES.has(word)) return undefined;
  }
  return args.slice(0, args.length - expression.length);
}
