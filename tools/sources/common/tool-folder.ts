import { isAbsolute } from "node:path";
import type { Footprint, Resource } from "../../../src/contract/footprint.ts";
import { namedPaths } from "./named-paths.ts";
import type { UserTool } from "./source.ts";

export interface ToolFolders {
  readonly workspace: string;
  /** Where the tool runs. For a tool of a project config above the workspace, that is the config's folder. */
  readonly root: string;
  /** A server's own working folder, if it has one. */
  readonly cwd?: string;
}

/** Makes a tool's relative paths start from the folder that it runs in, and tells the policy which paths its input names. */
export function inToolFolder(tool: UserTool, { workspace, root, cwd }: ToolFolders): UserTool {
  const isAbove = root !== workspace;
  const where = ` It runs in ${root}, and relative paths in its input start there.`;
  return {
    ...tool,
    scheduling: `${tool.scheduling}${isAbove ? where : ""}`,
    async prepare(input) {
      const prepared = await tool.prepare(input);
      if (prepared.kind !== "runnable") return prepared;
      const call = { ...prepared, mentions: namedPaths(input, cwd ? [root, cwd] : [root]) };
      if (!isAbove) return call;
      const footprint = fromFolder(prepared.footprint, root);
      return { ...call, footprint, folder: root, run: (context) => prepared.run({ ...context, root }) };
    },
  };
}

function fromFolder({ reads, writes }: Footprint, folder: string): Footprint {
  const move = (resource: Resource): Resource =>
    resource.kind === "path" && !isAbsolute(resource.path) && !/^~(\/|$)/.test(resource.path)
      ? { ...resource, path: `${folder}/${resource.path}` }
      : resource;
  return { ...(reads && { reads: reads.map(move) }), ...(writes && { writes: writes.map(move) }) };
}
