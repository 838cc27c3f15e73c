import { existsSync } from "node:fs";
import { join } from "node:path";
import { identify } from "../../../src/workspace/identity.ts";
import { readTextOrEmpty } from "../../common/disk.ts";

export interface Repository {
  readonly top: string;
  /** Holds the index. In a worktree it differs from `commonFolder`, which holds the objects and the config. */
  readonly gitFolder: string;
  readonly commonFolder: string;
}

/** The repository whose top folder this is. A `.git` file can point anywhere, so its target has to look like git's. */
export function repositoryAt(top: string): Repository | undefined {
  const pointer = /^gitdir: (.*)/.exec(readTextOrEmpty(join(top, ".git")))?.[1];
  const gitFolder = identify(top, pointer?.trim() ?? ".git").real;
  const commonFolder = identify(gitFolder, readTextOrEmpty(join(gitFolder, "commondir")).trim() || ".").real;
  const isWhole = existsSync(join(gitFolder, "HEAD")) && existsSync(join(commonFolder, "objects"));
  return isWhole ? { top, gitFolder, commonFolder } : undefined;
}
