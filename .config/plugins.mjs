import { readFile } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { resolve } from "node:path";

/** An import statement would load a built-in module at start-up, wherever it stood. This way it loads with its importer. */
export const lazyBuiltIns = {
  name: "lazy-built-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /^[a-z_:/0-9]+$/ }, ({ path, kind }) => {
      if (!isBuiltin(path)) return undefined;
      return kind === "require-call"
        ? { path, external: true }
        : { path: path.replace(/^node:/, ""), namespace: "built-in" };
    });
    bundler.onLoad({ filter: /./, namespace: "built-in" }, ({ path }) => ({
      contents: `module.exports = require("node:${path}")`,
    }));
  },
};

export const withoutDevtools = {
  name: "without-react-devtools",
  setup(bundler) {
    bundler.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: "empty" }));
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "export default {}" }));
  },
};

/** Keeps the SDK from loading Node's `fetch` for two classes. It tests bodies against FormData, and we send none. */
export const sdkWithoutFetch = {
  name: "sdk-without-fetch",
  setup(bundler) {
    const headers = JSON.stringify(resolve("src/model/headers.ts"));
    bundler.onLoad(
      { filter: /@anthropic-ai[\\/]sdk[\\/](client|internal[\\/].*|core[\\/].*)\.mjs$/ },
      async ({ path }) => ({
        contents: `import { LightHeaders as Headers } from ${headers}; class FormData {}\n${await readFile(path, "utf8")}`,
      }),
    );
  },
};
