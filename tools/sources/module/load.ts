import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createJiti } from "jiti";
import { attempt } from "../../../src/contract/attempt.ts";
import { fieldsOf, isRecord } from "../../../src/contract/json.ts";
import { cacheFolder, PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import * as api from "./api.ts";

/** One exported tool, on the module's side. */
export interface Exported {
  /** All that is data, for the agent to check. */
  readonly about: Record<string, unknown>;
  prepare(input: unknown): Promise<unknown>;
  run(input: unknown, context: api.ToolContext): Promise<unknown>;
}

export async function loadExports(path: string): Promise<Exported[]> {
  const jiti = createJiti(import.meta.url, {
    virtualModules: { "parallel-agent": api },
    alias: folderOfZod(path) ? {} : { zod: folderOfZod(import.meta.url) ?? "zod" },
    fsCache: compiledFolder(),
  });
  const tools = [await jiti.import(path, { default: true })].flat();
  return tools.map((tool) => {
    if (isRecord(tool) && typeof tool.run === "function") return exportedOf(tool);
    throw new Error("its default export must be defineTool({ …, run }), or a list of them");
  });
}

/** jiti's default is a temporary folder that other users can read and write. */
function compiledFolder(): string | false {
  const folder = join(cacheFolder(), "modules");
  try {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    return folder;
  } catch {
    return false;
  }
}

function folderOfZod(from: string): string | undefined {
  return attempt(() => dirname(createRequire(from).resolve("zod/package.json")));
}

function exportedOf(tool: Record<string, unknown>): Exported {
  const { run: _, footprint, input, ...about } = tool;
  const standard = standardOf(input);
  const invoke = (owner: unknown, name: string, ...args: unknown[]): unknown => {
    const method = isRecord(owner) ? owner[name] : undefined;
    if (typeof method === "function") return method.apply(owner, args);
    throw new Error(
      name === "input"
        ? `${tool.name}: its input gives no JSON Schema. Use zod 4.2 or later`
        : `${tool.name}: ${name} must be a function`,
    );
  };
  const parse = async (raw: unknown): Promise<unknown> => {
    const result = standard ? await invoke(standard, "validate", raw) : { value: raw };
    const { value, issues } = fieldsOf(result);
    if (!Array.isArray(issues)) return value;
    const faults = issues.map(({ path = [], message }) => [path.join("."), message].filter(Boolean).join(": "));
    throw new Error(`invalid input for ${tool.name}. ${faults.join("; ")}. Correct it and call again.`);
  };
  if (!standard && isRecord(input) && Object.values(input).some(standardOf)) {
    throw new Error(`${tool.name}: give input as one schema, as in z.object({ … })`);
  }
  const schema = standard && invoke(standard.jsonSchema, "input", { target: "draft-2020-12" });
  return {
    about: { ...about, ...(standard ? { schema } : { input }), hasFootprint: footprint !== undefined },
    async prepare(raw) {
      const parsed = await parse(raw);
      return footprint === undefined ? {} : invoke(tool, "footprint", parsed);
    },
    run: async (raw, context) => invoke(tool, "run", await parse(raw), context),
  };
}

function standardOf(schema: unknown): Record<string, unknown> | undefined {
  const standard: unknown = schema ? Reflect.get(Object(schema), "~standard") : undefined;
  return isRecord(standard) ? standard : undefined;
}
