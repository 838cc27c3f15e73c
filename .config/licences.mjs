import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The licence of every package that has code in these esbuild results. */
export function licencesOf(results) {
  const inputs = results.flatMap(({ metafile }) =>
    Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs)),
  );
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].map((folder) => {
    const { name, version, license, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
    const fallback = `By ${author?.name ?? author ?? "its authors"}. The package has no licence file of its own.`;
    return `${name} ${version} (${license})\n\n${texts.join("\n\n") || fallback}`;
  });
  return ["parallel-agent bundles the following packages.", ...new Set(notices.sort())].join(
    `\n\n${"-".repeat(80)}\n\n`,
  );
}
