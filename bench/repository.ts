import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { OURS } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { progress } from "./rounds.ts";
import { whole } from "./table.ts";

/** Makes a repository of `count` source files that end in `text`, and of the given `files`. Returns its root. */
export async function repositoryOf(
  count: number,
  { text = "", files = { ".gitignore": "dist/\n" } }: { text?: string; files?: Record<string, string> } = {},
): Promise<string> {
  progress(`  a repository of ${whole(count)} files`);
  const { root, git } = await runHeat(OURS, { files, script: () => [] });
  for (let n = 0; n < count; n++) {
    const folder = join(root, `d${Math.floor(n / 1000)}`, `e${Math.floor(n / 10) % 100}`);
    if (n % 10 === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `f${n}.ts`), `// ${n % 1000} \n${text}`);
  }
  git("add", "-A");
  git("commit", "-qm", "files");
  // Otherwise the disk would still be writing these files while a command is timed.
  execFileSync("sync", ["-f", root]);
  return root;
}
