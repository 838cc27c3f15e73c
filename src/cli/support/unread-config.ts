import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { Config } from "../../config/config.ts";
import { MCP_JSON, PROJECT_CONFIG } from "../../workspace/folders.ts";
import { projectFolders } from "../../workspace/project.ts";

/** The sentences that end a message about a missing server or tool. They are empty if all the project's config was read. */
export function unreadConfigHint(root: string, { projectFiles = [] }: Config, readsProject = true): string {
  const unread = projectFolders(root)
    .flatMap((folder) => [PROJECT_CONFIG, MCP_JSON].map((name) => relative(root, join(folder, name))))
    .filter((path) => existsSync(join(root, path)) && !projectFiles.includes(path))
    .join(" and ");
  if (!unread) return "";
  if (!readsProject) return ` --no-project leaves out ${unread}.`;
  return ` Nothing in ${unread} is used until it is trusted. Run \`parallel-agent trust\`.`;
}
