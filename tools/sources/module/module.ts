import * as z from "zod";
import type { Placed } from "../../../src/config/config.ts";
import { faultsOf, keyOf } from "../../../src/config/faults.ts";
import { inputs } from "../../../src/config/input-schema.ts";
import { conduct, description, templateFaults, toolName } from "../../../src/config/tool-schema.ts";
import { success } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { isRecord } from "../../../src/contract/json.ts";
import { DEFAULT_TIMEOUT_S } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import { validatorFor } from "../../../src/schema/validator.ts";
import { displayPath } from "../../../src/workspace/identity.ts";
import { imageBlock } from "../../common/image.ts";
import { adaptSchema } from "../common/adapt-schema.ts";
import { footprintOf, literalFootprint } from "../common/footprint.ts";
import { checkInput, objectSchema, summaryOf, withDefaults } from "../common/input.ts";
import { schedulingText } from "../common/scheduling.ts";
import { fieldsFromSettings } from "../common/settings.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import { HostPool } from "./host-pool.ts";
import type { Answer } from "./messages.ts";

const PREPARING_S = 10;

const described = z.strictObject({
  name: toolName,
  description,
  input: inputs.optional(),
  /** In place of `input`, when that is a library's schema. */
  schema: z.looseObject({}).optional(),
  hasFootprint: z.boolean(),
  ...conduct.shape,
});
const declared = z.strictObject({ reads: z.array(z.string()).optional(), writes: z.array(z.string()).optional() });

interface Module {
  readonly origin: string;
  readonly hosts: HostPool;
  readonly code: TrustedCode;
  readonly files: readonly string[];
}

/** A file that exports tools. One that cannot be loaded, or a tool of it that is malformed, costs only a warning. */
export function openModule(spec: Placed<{ path: string }>, { root, warn, changed }: SourceContext): ToolSource {
  const shown = displayPath(root, spec.path);
  const code = new TrustedCode(spec, root);
  const hosts = new HostPool(spec.path, root, code);
  const module = { origin: `module:${shown}`, hosts, code, files: spec.files.map(({ path }) => path) };
  let tools: UserTool[] = [];
  const load = async (): Promise<void> => {
    if (spec.files[0]?.digest === null) throw new Error("there is no such file");
    const list: unknown[] = JSON.parse(textIn(await hosts.loaded));
    tools = list.flatMap((about) => {
      try {
        return moduleTool(about, module);
      } catch (error) {
        warn(`${(isRecord(about) && about.name) || "A tool"} in ${shown} is left out: ${messageOf(error)}`);
        return [];
      }
    });
    changed();
  };
  const started = load().catch((error) => {
    warn(
      `The module ${shown} is left out: ${messageOf(error)
        .replace(/\nRequire stack.*/s, "")
        .replace(/\s+/g, " ")}`,
    );
    void hosts.close();
  });
  return { name: `The module ${shown}`, started, tools: () => tools, close: () => hosts.close() };
}

function moduleTool(about: unknown, { origin, hosts, code, files }: Module): UserTool {
  const parsed = described.safeParse(about, { reportInput: true });
  if (!parsed.success) {
    throw new Error(
      faultsOf(parsed.error.issues, described)
        .map(({ path, text }) => `${keyOf(path)}: ${text}`)
        .join(" "),
    );
  }
  const spec = parsed.data;
  const { name, schema, hasFootprint, timeout_s: timeoutS = DEFAULT_TIMEOUT_S } = spec;
  const plain = objectSchema(spec.input);
  const adapted = schema
    ? adaptSchema(schema)
    : { sent: plain, flat: plain, validate: validatorFor(plain), restore: (raw: unknown) => raw };
  const names = Object.keys(propertiesOf(adapted.flat));
  const [fault] = templateFaults(spec, names);
  if (fault) throw new Error(`${keyOf(fault.path)}: ${fault.message}`);
  if (hasFootprint && (spec.reads || spec.writes)) throw new Error("give footprint, or reads and writes, not both.");

  return {
    name,
    description: spec.description,
    inputSchema: adapted.sent,
    origin,
    ...fieldsFromSettings(spec),
    ...(hasFootprint && {
      touches: "as its footprint function says",
      footprintVaries: true,
      scheduling: schedulingText({ ...spec, writes: ["a resource"] }),
    }),
    async prepare(raw) {
      const given = checkInput(name, adapted.restore(raw), adapted.validate);
      const filled = withDefaults(given, adapted.flat);
      // A library puts in its own defaults.
      const input = schema ? given : filled;
      const answer =
        schema || hasFootprint
          ? await hosts.ask({ type: "prepare", tool: name, input }, { timeoutS: PREPARING_S })
          : undefined;
      const stated = answer && declared.safeParse(JSON.parse(textIn(answer)));
      if (stated?.error)
        throw new Error(`the footprint function of ${name} must return { reads, writes }, as lists of text.`);
      return {
        kind: "runnable",
        summary: summaryOf(given, adapted.flat, spec.each),
        footprint:
          hasFootprint && stated ? literalFootprint(stated.data, files) : footprintOf(spec, names, filled, files),
        async run(context) {
          await code.confirm(context);
          const { signal, progress } = context;
          const answer = await hosts.ask({ type: "run", tool: name, input }, { timeoutS, signal, progress });
          if (answer.type !== "image") return success(textIn(answer));
          return {
            content: [await imageBlock(Buffer.from(answer.base64, "base64"), "What it returned")],
            isError: false,
          };
        },
      };
    },
  };
}

function textIn(answer: Answer): string {
  if (answer.type === "error") throw new Error(answer.message);
  return answer.type === "value" ? answer.value : "";
}
