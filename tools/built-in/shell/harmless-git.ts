import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellQuoted } from "../../../src/contract/shell-quoted.ts";
import { identify } from "../../../src/workspace/identity.ts";
import { temporaryFolder } from "../../../src/workspace/temporary-folder.ts";
import { readTextOrEmpty } from "../../common/disk.ts";
import { filtersWithSubmodules, quietGit, quietGitEnvironment } from "../../process/quiet-git.ts";
import { copyIndex } from "../../process/sandbox/git-masks.ts";
import { gitOptions } from "./harmless.ts";
import { argumentTexts, type SourceEdit } from "./parse.ts";
import type { LocatedLine } from "./rule-target.ts";
import { withoutTimeout } from "./unwrap.ts";

/** Stops the git commands of a harmless line from running the repository's programs or rewriting its index. */
export interface GitGuard {
  readonly env: Readonly<Record<string, string>>;
  readonly edits: readonly SourceEdit[];
  readonly notes: readonly string[];
  release(): void;
}

/** These subcommands compare the working tree with the index, which makes git run clean filters. */
const READS_WORKING_TREE = /^(status|diff|ls-files)$/;

export async function guardGit({ line, foldersOf }: LocatedLine): Promise<GitGuard> {
  const filters = new Set<string>();
  const used = new Set<string>();
  const edits: SourceEdit[] = [];
  let copies: string | undefined;
  for (const command of line.commands.map(withoutTimeout).filter(({ words }) => words[0] === "git")) {
    const { folder = ".", rest } = gitOptions(argumentTexts(command));
    if (!READS_WORKING_TREE.test(rest[0] ?? "")) continue;
    const starts = (foldersOf(command) ?? []).map((start) =>
      identify("/", folder.startsWith("/") ? folder : `${start}/${folder}`),
    );
    const indexes: string[] = [];
    for (const { real } of starts.filter(({ isFolder }) => isFolder)) {
      const [names, places = ""] = await Promise.all([
        filtersWithSubmodules(real),
        quietGit(real, ["rev-parse", "--absolute-git-dir", "--show-toplevel"]),
      ]);
      const [gitFolder = "", top = ""] = places.split("\n");
      const attributes =
        readTextOrEmpty(join(top, ".gitattributes")) + readTextOrEmpty(join(gitFolder, "info/attributes"));
      for (const name of names) filters.add(name);
      for (const name of names) if (top && attributes.includes(`filter=${name}`)) used.add(name);
      if (top && existsSync(join(gitFolder, "index"))) indexes.push(gitFolder);
    }
    // Unlike the others, `git diff` refreshes the index even when it is told to take no optional locks.
    if (rest[0] !== "diff" || !command.node) continue;
    const [gitFolder, other] = new Set(indexes);
    let prefix = `GIT_CONFIG_PARAMETERS="$GIT_CONFIG_PARAMETERS 'diff.autoRefreshIndex=false'" `;
    if (gitFolder && !other) {
      copies ??= mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
      const copy = copyIndex(gitFolder, mkdtempSync(join(copies, "git")));
      // While the lock file exists, git writes neither the copy nor the shared part of a split index.
      writeFileSync(`${copy}.lock`, "");
      prefix = `GIT_INDEX_FILE=${shellQuoted(copy)} `;
    }
    edits.push({ from: command.node.pos, to: command.node.pos, text: prefix });
  }
  return {
    env: quietGitEnvironment([...filters]),
    edits,
    notes: [...used].map(
      (name) => `[Git's ${name} filter was not run, so a file that uses it may be listed although it is unchanged.]`,
    ),
    release: () => void (copies && rmSync(copies, { recursive: true, force: true })),
  };
}
