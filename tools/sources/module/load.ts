import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createJiti } from "jiti";
import { attempt } from "../../../src/contract/attempt.ts";
import type { Fields } from "../../../src/contract/json.ts";
import { cacheFolder, PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import * as api from "../defined/define-tool.ts";
import { isDefinition } from "../defined/definition.ts";

/** Imports a module, and returns the definitions that it exports. */
export async function loadDefinitions(path: string): Promise<Fields[]> {
  const jiti = createJiti(import.meta.url, {
    virtualModules: { "parallel-agent": api },
    alias: folderOfZod(path) ? {} : { zod: folderOfZod(import.meta.url) ?? "zod" },
    fsCache: compiledFolder(),
  });
  const tools = [await jiti.import(path, { default: true })].flat();
  if (tools.every(isDefinition)) return tools;
  throw new Error("its default export must be defineTool({ …, run }), or a list of them");
}

/** Where jiti keeps compiled code. Its default is a temporary folder, which other users can read and write. */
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
