import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { build } from "esbuild";

/** The files whose declarations are published. Those declarations import no other file and no other package. */
const PUBLIC_TYPES = [
  ...["index", "batch", "types"].map((name) => `src/library/${name}.ts`),
  ...["published", "usage"].map((name) => `src/contract/${name}.ts`),
  "tools/sources/defined/define-tool.ts",
];

/** Writes what editors read: the library's types, and the config's JSON Schema. */
export async function emitPublicFiles() {
  const flags =
    "--ignoreConfig --declaration --emitDeclarationOnly --noCheck --noResolve --rootDir . --outDir dist/types";
  const tsc = ["node_modules/typescript/bin/tsc", ...flags.split(" "), ...PUBLIC_TYPES];
  const types = promisify(execFile)(process.execPath, tsc);
  const contents = 'export { editorSchema } from "./src/config/schema.ts";';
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
}
