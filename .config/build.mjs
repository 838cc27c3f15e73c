// Builds dist/: the program as one script, the launcher that runs it, and the other entry points.
import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { entries } from "./entries.mjs";
import { licencesOf } from "./licences.mjs";
import { lazyBuiltIns, sdkWithoutFetch, withoutDevtools } from "./plugins.mjs";
import { emitPublicFiles } from "./publish.mjs";
import { quickStart } from "./quick-start.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");

// These find files of their own at run time, so they are installed and not bundled.
const external = ["@vscode/ripgrep", "jiti", "playwright-core"];
const shared = {
  bundle: true,
  minify: true,
  legalComments: "none",
  platform: "node",
  target: "node20",
  external,
  metafile: true,
  logLevel: "warning",
};
const production = { "process.env.NODE_ENV": '"production"', "process.env.DEV": '"false"' };

// Built as a module, since Ink has top-level awaits. With nothing left to import or export, it runs as a script,
// which is the only kind of code that V8 caches on Node 20. What import() names is still evaluated on first use.
const program = await build({
  ...shared,
  entryPoints: ["src/cli/main.ts"],
  format: "esm",
  write: false,
  define: { ...production, "import.meta.url": "__programUrl" },
  plugins: [lazyBuiltIns, withoutDevtools, sdkWithoutFetch, quickStart],
});
const body = external.reduce(
  (text, name) => text.replaceAll(`import("${name}")`, `__import("${name}")`),
  program.outputFiles[0].text,
);
// The launcher reads it a byte to a character, which is several times quicker than decoding it.
// esbuild has escaped everything but regular expressions.
const ascii = body.replace(/[\x80-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
writeFileSync("dist/main.js", `(function(require,__import,__programUrl){"use strict";${ascii}\n})`);

await build({
  ...shared,
  entryPoints: ["src/cli/launch.ts"],
  outfile: "dist/launch.cjs",
  format: "cjs",
  define: { PROGRAM_DIGEST: JSON.stringify(createHash("sha256").update(body).digest("hex")) },
});

const others = await build({
  ...shared,
  entryPoints: entries,
  outdir: "dist",
  format: "esm",
  splitting: true,
  define: production,
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
});

writeFileSync("dist/LICENSES.txt", `${licencesOf([program, others])}\n`);
await emitPublicFiles();
