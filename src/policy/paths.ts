import type { PathIdentity } from "../contract/footprint.ts";
import {
  cacheFolder,
  configFolder,
  MCP_JSON,
  PROJECT_CONFIG,
  PROJECT_FOLDER,
  stateFolder,
} from "../workspace/folders.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";
import { projectFolders, projectRoot } from "../workspace/project.ts";
import { Secrets } from "../workspace/secrets.ts";

export interface AgentPaths {
  readonly root: string;
  /** Where this conversation's long outputs are saved. */
  readonly outputFolder?: string;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly toolFiles?: readonly string[];
}

/** Says why reading a path needs consent, or why no rule can allow writing it. */
export class PathConcerns {
  readonly #root: string;
  readonly #outputFolder: string | undefined;
  readonly #secrets: Secrets;
  readonly #ownFiles: readonly string[];

  constructor({ root, outputFolder, toolFiles = [] }: AgentPaths) {
    this.#root = root;
    this.#secrets = new Secrets(projectRoot(root));
    this.#outputFolder = outputFolder && identify(root, outputFolder).real;
    const folders = [
      configFolder(),
      `${configFolder()}/config.yaml`,
      `${configFolder()}/AGENTS.md`,
      stateFolder(),
      cacheFolder(),
      ...projectFolders(root).flatMap((folder) => [`${folder}/${PROJECT_CONFIG}`, `${folder}/${MCP_JSON}`]),
    ];
    this.#ownFiles = [...folders, ...toolFiles].map((path) => identify(root, path).real.toLowerCase());
  }

  isSecret({ real, links }: Pick<PathIdentity, "real" | "links">): boolean {
    // This conversation's long outputs lie in the agent's own folder, and the model has been told to read them.
    if (this.#isOutput(real)) return false;
    return links.some((link) => this.#secrets.hasName(link)) || this.#secrets.has(real);
  }

  ofRead(path: PathIdentity, workspace = this.#root): string | undefined {
    if (this.isSecret(path)) return `reads a secret: ${displayPath(this.#root, path.real)}`;
    if (isWithin(workspace, path.real) || this.#isOutput(path.real)) return undefined;
    return `reads outside the workspace: ${path.real}`;
  }

  ofWrite({ real, links }: PathIdentity, workspace = this.#root): string | undefined {
    if (!isWithin(workspace, real)) return `writes outside the workspace: ${real}`;
    const shown = displayPath(this.#root, real);
    const segments = [real, ...links].flatMap((path) => displayPath(workspace, path).toLowerCase().split("/"));
    if (segments.includes(".git")) return `writes git's own files: ${shown}`;
    const isOwn =
      segments.includes(PROJECT_FOLDER) ||
      segments.includes(MCP_JSON) ||
      this.#ownFiles.some((own) => isWithin(own, real.toLowerCase()));
    return isOwn ? `writes the agent's own config or tools: ${shown}` : undefined;
  }

  #isOutput(real: string): boolean {
    return this.#outputFolder !== undefined && isWithin(this.#outputFolder, real);
  }
}
