import { execFile } from "node:child_process";
import { renameSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { build } from "esbuild";

/** What editors read: the types of `defineTool`, and the config's JSON Schema. */
export async function emitPublicFiles() {
  const flags = "--ignoreConfig --declaration --emitDeclarationOnly --noCheck --outDir dist/types".split(" ");
  const types = promisify(execFile)(process.execPath, [
    "node_modules/typescript/bin/tsc",
    ...flags,
    "tools/sources/defined/define-tool.ts",
  ]);
  const contents = 'export { editorSchema } from "./src/config/editor-schema.ts";';
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: "." },
    bundle: true,
    format: "cjs",
    platform: "node",
    write: false,
  });
  const module = { exports: {} };
  new Function("module", "require", outputFiles[0].text)(module, process.getBuiltinModule);
  writeFileSync("dist/config.schema.json", `${JSON.stringify(module.exports.editorSchema(), null, 2)}\n`);
  await types;
  renameSync("dist/types/define-tool.d.ts", "dist/types/api.d.ts");
}
