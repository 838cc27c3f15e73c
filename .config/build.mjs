// Builds dist/: the program as one script, the launcher that runs it, and the other entry points.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { embedded, entries } from "./entries.mjs";
import { licencesOf } from "./licences.mjs";
import { requireBuiltIns } from "./plugins.mjs";
import { emitPublicFiles } from "./publish.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");

// These find files of their own at run time, so they are installed and not bundled.
const external = ["@vscode/ripgrep", "jiti", "playwright-core", "#embedded/*"];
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

// On Node 20, V8 caches the code of scripts and not of modules. Ink's top-level awaits rule out the CommonJS format,
// so the program is built as a module that imports and exports nothing, which is also a valid function body.
// What import() names is still evaluated on first use.
const program = await build({
  ...shared,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/main.js",
  format: "esm",
  banner: { js: '(function(require,__programUrl){"use strict";' },
  footer: { js: "})" },
  // A cached script cannot call import(), so the external packages are loaded with require.
  supported: { "dynamic-import": false },
  define: { ...production, "import.meta.url": "__programUrl" },
  alias: { "react-devtools-core": "./.config/no-devtools.mjs" },
  plugins: [requireBuiltIns],
});
// esbuild leaves other characters than ASCII in regular expressions. One of those makes V8 hold the whole script in two
// bytes a character, and decode it slowly at each start.
const ascii = readFileSync("dist/main.js", "utf8").replace(/\\[ -~]|\\?([^\0-~])/g, (whole, unit) =>
  unit ? `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}` : whole,
);
writeFileSync("dist/main.js", ascii);
const digest = createHash("sha256").update(ascii).digest("hex");

await build({
  ...shared,
  entryPoints: ["src/cli/launch.ts"],
  outfile: "dist/launch.cjs",
  format: "cjs",
  define: { PROGRAM_DIGEST: JSON.stringify(digest) },
});

const others = await build({
  ...shared,
  entryPoints: entries,
  outdir: "dist",
  format: "esm",
  splitting: true,
  // Users of the library read its stack traces, and Node prints the whole line that threw an uncaught error.
  minify: false,
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 120,
  define: production,
  // Only built-in modules are required, so any path will do. A program that bundles this may have no import.meta.
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(process.execPath);',
  },
});

const scripts = await build({
  ...shared,
  entryPoints: embedded,
  outdir: "dist",
  outExtension: { ".js": ".cjs" },
  loader: { ".wasm": "binary" },
  format: "cjs",
  define: { "import.meta.url": '"file:///"' },
  write: false,
});
for (const { path, text } of scripts.outputFiles) writeFileSync(path, `module.exports=${JSON.stringify(text)};\n`);

writeFileSync("dist/LICENSES.txt", `${licencesOf([program, others, scripts])}\n`);
await emitPublicFiles();
