// npm runs this after `npm ci` in a checkout, before `npm pack`, and when it installs from a git URL.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, lstatSync, mkdirSync, readFileSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const { npm_config_global, npm_config_prefix, npm_package_name, _PACOTE_NO_PREPARE_ } = process.env;

// For `npm install -g git+…`, npm's inner install is global too, and so brings none of the build's tools.
if (!existsSync("node_modules/esbuild")) {
  const flags = ["--global=false", "--prefix=.", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  execFileSync("npm", ["ci", ...flags], { stdio: "inherit" });
}
await import("./build.mjs");

// That inner install also links npm's temporary clone into the prefix, where the real files are about to go.
if (npm_config_global && npm_config_prefix && !_PACOTE_NO_PREPARE_ && /[\\/]git-clone[^\\/]*$/.test(process.cwd())) {
  const installed = join(npm_config_prefix, "lib/node_modules", npm_package_name);
  if (lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink() && realpathSync(installed) === process.cwd()) {
    unlinkSync(installed);
    mkdirSync(installed);
    // The link has taken the place of our dependencies too, which npm had already put there.
    const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
    for (const [path, { dev }] of Object.entries(packages)) {
      if (path && !dev && existsSync(path)) cpSync(path, join(installed, path), { recursive: true });
    }
  }
}
