import { accessSync, constants } from "node:fs";
import { basename, resolve } from "node:path";
import { INTERPRETER } from "../../src/config/code-files.ts";
import type { Resolved } from "../../src/config/config.ts";
import { fill, namesIn, textsOf } from "../../src/config/template.ts";
import type { ScriptTool } from "../../src/config/tool-schema.ts";
import { expandAll } from "../../src/config/variables.ts";
import { messageOf } from "../../src/contract/errors.ts";
import { isRecord } from "../../src/contract/json.ts";
import { shellQuoted } from "../../src/contract/text.ts";
import { DEFAULT_TIMEOUT_S, type JsonSchema } from "../../src/contract/tool.ts";
import { isFile } from "../../src/workspace/files.ts";
import { whyNotStarted } from "../process/find-program.ts";
import { outputOf, programWith, runProgram, warmUp } from "../process/run-program.ts";
import { type Input, schemaOfInputs } from "./common/input.ts";
import { type UserTool, userTool } from "./common/source.ts";
import { TrustedCode } from "./common/trusted-code.ts";

/** Makes a tool of a program that the config names. Each call runs the program once. */
export function scriptTool(name: string, spec: Resolved<ScriptTool>): UserTool {
  const { description, input: inputs = {}, run, root, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = spec;
  const names = Object.keys(inputs);
  const code = TrustedCode.of(spec);
  // A word that looks like a path counts even if there is no such file, because an earlier call may create it.
  const literal = run.filter((word) => namesIn(word, names).length === 0);
  const paths = literal.filter((word) => /^[^\s-]\S*[./]\w+$/.test(word) || isFile(resolve(root, word)));
  const unmentioned = names.filter((it) => !run.some((word) => namesIn(word, names).includes(it)));

  return userTool({
    name,
    description,
    origin: `script:${spec.owner}`,
    schema: schemaOfInputs(inputs),
    settings: spec,
    files: [...new Set([...spec.files.map(({ path }) => path), ...paths.map((word) => resolve(root, word))])],
    whyCannotStart() {
      const [program = ""] = run;
      if (!program.includes("/") || !literal.includes(program)) return undefined;
      try {
        accessSync(resolve(root, program), constants.X_OK);
        return undefined;
      } catch (error) {
        return `${program} cannot be started: ${whyNotStarted(error, program, root) ?? messageOf(error)}.`;
      }
    },
    async plan({ filled }) {
      warmUp().catch(() => {});
      const [file = "", ...args] = argumentsOf(run, inputs, filled);
      const json = JSON.stringify(filled);
      return {
        detail: commandLine([file, ...args]) + (unmentioned.length > 0 ? `\nstdin: ${json}` : ""),
        async run(context) {
          await code.confirm(context);
          const program = programWith(file, args, root, expandAll(spec.env));
          return outputOf(await runProgram(program, { timeoutS, input: `${json}\n` }, context));
        },
      };
    },
  });
}

const PLAIN_WORD = /^[\p{L}\p{M}\p{N}_@%+=:,./-]*$/u;

/** Fills a `run` list with a call's values. It throws if the program would read a value as an option or as code. */
function argumentsOf(run: readonly string[], inputs: Readonly<Record<string, JsonSchema>>, input: Input): string[] {
  const names = Object.keys(inputs);
  const isNumberOrEnum = (name: string): boolean => {
    const { enum: values, items } = inputs[name] ?? {};
    const isNumber = [input[name]].flat().every((value) => typeof value === "number");
    return isNumber || values !== undefined || (isRecord(items) && items.enum !== undefined);
  };
  return run.flatMap((template, index) => {
    const used = namesIn(template, names);
    const words = fill(template, names, input);
    const before = run.slice(0, index);
    const reader = used.length > 0 ? codeReader(before) : undefined;
    for (const name of used) {
      const texts = textsOf(input[name]);
      if (texts.some((text) => text.includes("\0"))) throw new Error(`${name} cannot hold a NUL character.`);
      if (!reader || isNumberOrEnum(name) || inputs[name]?.pattern !== undefined) continue;
      if (texts.every((text) => PLAIN_WORD.test(text) && !text.startsWith("-"))) continue;
      throw new Error(
        `${name} may hold only letters, digits and _@%+=:,./- here, and no leading "-", because ${reader} would read it as code. To take other text, the tool has to pass it as an argument of its own or read it from stdin.`,
      );
    }
    const [first] = used;
    const mayBeOption = first !== undefined && !template.startsWith("-") && !before.includes("--");
    const option = mayBeOption ? words.find((word) => word.startsWith("-")) : undefined;
    if (first === undefined || option === undefined || (isNumberOrEnum(first) && input[first] !== "")) return words;
    throw new Error(
      `${first} cannot start with "-", since ${basename(run[0] ?? "")} would take ${JSON.stringify(option.slice(0, 60))} for an option. For a file, write ./${option.slice(0, 60)}.`,
    );
  });
}

/** The program that will run the next word as code: a remote shell, or an interpreter after its `-c` or `-e`. */
function codeReader(before: readonly string[]): string | undefined {
  const programs = before.map((word) => basename(word));
  if (programs.includes("ssh")) return "the shell behind ssh";
  const at = programs.findLastIndex((name) => INTERPRETER.test(name));
  const flags = before.slice(at + 1);
  const takesCode = /sh$/.test(programs[at] ?? "") ? /^-[a-z]*c[a-z]*$/i : /^(-[a-z]*[cepr]|--eval|--print)$/i;
  // Once the code or a script has been named, the words after it are its arguments.
  const isOption = (word: string, index: number): boolean =>
    word.startsWith("-") || /^-\w*o$/.test(flags[index - 1] ?? "");
  return at >= 0 && flags.every(isOption) && flags.some((flag) => takesCode.test(flag)) ? programs[at] : undefined;
}

/** Quotes the words as a shell would need them. The result is only shown to people, and never run. */
function commandLine(words: readonly string[]): string {
  return words.map((word) => (word && PLAIN_WORD.test(word) ? word : shellQuoted(word))).join(" ");
}
