import { isBuiltin } from "node:module";

/**
 * Turns each import of a built-in module into a call of `require`. The program runs as a script, which cannot hold
 * an import statement, and this way a built-in module is loaded only when the code that needs it is.
 */
export const requireBuiltIns = {
  name: "require-built-ins",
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
