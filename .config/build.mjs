// Bundles the program into dist/. Each import() becomes a chunk, so a command loads only what it uses.
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { entries } from "./entries.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));

rmSync(`${root}dist`, { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints: entries,
  outdir: "dist",
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  platform: "node",
  target: "node20",
  external: ["@vscode/ripgrep", "jiti", "playwright-core"],
  define: { "process.env.NODE_ENV": '"production"', "process.env.DEV": '"false"' },
  banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
  plugins: [
    {
      name: "without-react-devtools",
      setup(bundler) {
        bundler.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: "empty" }));
        bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "export default {}" }));
      },
    },
  ],
  logLevel: "warning",
});
