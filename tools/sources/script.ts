import { accessSync, constants } from "node:fs";
import { resolve } from "node:path";
import type { Resolved } from "../../src/config/config.ts";
import { namesIn } from "../../src/config/template.ts";
import type { ScriptTool } from "../../src/config/tool-schema.ts";
import { expandAll } from "../../src/config/variables.ts";
import { messageOf } from "../../src/contract/errors.ts";
import { DEFAULT_TIMEOUT_S } from "../../src/contract/tool.ts";
import { validatorFor } from "../../src/schema/validator.ts";
import { isFile } from "../../src/workspace/files.ts";
import { outputOf, programWith, runProgram, warmUp } from "../process/run-program.ts";
import { whyNotStarted } from "../process/start-failure.ts";
import { argumentsOf, commandLine } from "./common/arguments.ts";
import { footprintOf } from "./common/footprint.ts";
import { checkInput, objectSchema, summaryOf, withDefaults } from "./common/input.ts";
import { fieldsFromSettings } from "./common/settings.ts";
import type { UserTool } from "./common/source.ts";
import { TrustedCode } from "./common/trusted-code.ts";

/** Makes a tool of a program that the config names. Each call runs the program once. */
export function scriptTool(name: string, spec: Resolved<ScriptTool>, root: string): UserTool {
  const { description, input: inputs = {}, run, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = spec;
  const names = Object.keys(inputs);
  const inputSchema = objectSchema(inputs);
  const validate = validatorFor(inputSchema);
  const code = new TrustedCode(spec, root);
  // A word that looks like a path counts even if there is no such file, because an earlier call may create it.
  const literal = run.filter((word) => namesIn(word, names).length === 0);
  const paths = literal.filter((word) => /^[^\s-]\S*[./]\w+$/.test(word) || isFile(resolve(root, word)));
  const own = [...new Set([...spec.files.map(({ path }) => path), ...paths.map((word) => resolve(root, word))])];
  const unmentioned = names.filter((it) => !run.some((word) => namesIn(word, names).includes(it)));

  return {
    name,
    description,
    inputSchema,
    origin: `script:${spec.owner}`,
    ...fieldsFromSettings(spec),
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
    prepare(raw) {
      warmUp().catch(() => {});
      const given = checkInput(name, raw, validate);
      const input = withDefaults(given, inputSchema);
      const words = argumentsOf(run, inputs, input);
      const [file = "", ...args] = words;
      const json = JSON.stringify(input);
      return {
        kind: "runnable",
        summary: summaryOf(given, inputSchema, spec.each),
        footprint: footprintOf(spec, names, input, own),
        detail: commandLine(words) + (unmentioned.length > 0 ? `\nstdin: ${json}` : ""),
        async run(context) {
          await code.confirm(context);
          const program = programWith(file, args, root, expandAll(spec.env));
          return outputOf(await runProgram(program, { timeoutS, input: `${json}\n` }, context));
        },
      };
    },
  };
}
