// The linter's rule on imports between folders. Biome finds circles of files; this finds circles of folders, and holds
// each folder to its list. An import of types counts like any other.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const CORE = [
  "schedule",
  "policy",
  "workspace",
  "schema",
  "dispatch",
  "program",
  "loop",
  "network",
  "model",
  "session",
  "config",
  "telemetry",
];
const inSrc = (...names) => names.map((name) => `src/${name}`);

/** What each folder may import, besides `src/contract` and its own subfolders. */
const ALLOWED = {
  "src/contract": [],
  "src/schedule": [],
  "src/schema": [],
  "src/workspace": [],
  "src/network": [],
  "src/model": inSrc("network"),
  "src/telemetry": inSrc("network"),
  "src/policy": inSrc("workspace"),
  "src/dispatch": inSrc("schedule", "policy", "workspace"),
  "src/program": inSrc("dispatch", "schedule"),
  "src/loop": inSrc("dispatch"),
  "src/session": inSrc("workspace", "loop"),
  "src/config": inSrc("workspace", "policy", "schema"),
  "src/terminal": inSrc("workspace"),
  tools: inSrc("workspace", "config", "schema", "network"),
  "src/hooks": [...inSrc("config", "policy", "workspace"), "tools"],
  "src/agent": [...inSrc("hooks", ...CORE), "tools"],
  "src/library": [...inSrc(...CORE, "agent", "features/check"), "tools"],
  "src/features": [...inSrc(...CORE, "agent", "terminal/text", "terminal/print"), "tools", "fixtures"],
  "src/cli": ["src", "tools", "fixtures"],
  fixtures: [],
};

const root = process.argv[2] ?? ".";
const isIn = (path, folder) => `${path}/`.startsWith(`${folder}/`);
const files = ["src", "tools", "fixtures"].flatMap((top) =>
  readdirSync(join(root, top), { recursive: true }).flatMap((name) => (/\.tsx?$/.test(name) ? join(top, name) : [])),
);

const faults = [];
/** For each folder, the folders that it imports, each with one file that does so. */
const graph = new Map();
for (const file of files) {
  const from = dirname(file);
  const layer = Object.keys(ALLOWED).find((folder) => isIn(from, folder));
  if (!layer) faults.push(`${file} is in no folder that .config/check-imports.mjs lists.`);
  const text = readFileSync(join(root, file), "utf8");
  for (const [, path] of text.matchAll(/(?:\bfrom |\bimport[ (])"(\.[^"]*\.tsx?)"/g)) {
    const to = dirname(join(from, path));
    if (to === from || !layer) continue;
    graph.set(from, (graph.get(from) ?? new Map()).set(to, file));
    const isAllowed = [layer, "src/contract", ...ALLOWED[layer]].some((folder) => isIn(to, folder));
    if (!isAllowed) faults.push(`${file} imports ${path}, but ${layer} may not import ${to}.`);
  }
}

const visited = new Set();
function findCircles(folder, trail) {
  const start = trail.findIndex((step) => step.folder === folder);
  if (start >= 0) {
    const steps = trail.slice(start).map(({ file }) => file);
    faults.push(`Folders import each other in a circle: ${[...steps, folder].join(" -> ")}`);
  }
  if (visited.has(folder)) return;
  visited.add(folder);
  for (const [next, file] of graph.get(folder) ?? []) findCircles(next, [...trail, { folder, file }]);
}
for (const folder of graph.keys()) findCircles(folder, []);

for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
