import type { PathIdentity } from "../contract/footprint.ts";
import { cacheFolder, configFolder, PROJECT_FOLDER, stateFolder } from "../workspace/folders.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";
import { isSecret } from "./secrets.ts";

export interface Territory {
  readonly root: string;
  /** Where this conversation's long outputs are saved. */
  readonly outputFolder?: string;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly toolFiles?: readonly string[];
}

/** Says why a path is not one to read, or to write under a standing rule, without asking. */
export class PathConcerns {
  readonly #root: string;
  readonly #outputFolder: string | undefined;
  readonly #ownFiles: readonly string[];

  constructor({ root, outputFolder, toolFiles = [] }: Territory) {
    this.#root = root;
    this.#outputFolder = outputFolder && identify(root, outputFolder).real;
    const folders = [
      configFolder(),
      `${configFolder()}/config.yaml`,
      stateFolder(),
      cacheFolder(),
      `${PROJECT_FOLDER}/config.yaml`,
    ];
    this.#ownFiles = [...folders, ...toolFiles].map((path) => identify(root, path).real.toLowerCase());
  }

  isSecret({ real, links }: Pick<PathIdentity, "real" | "links">): boolean {
    return [real, ...links].some((path) => isSecret(displayPath(this.#root, path)));
  }

  ofRead(path: PathIdentity): string | undefined {
    if (this.isSecret(path)) return `reads a secret: ${displayPath(this.#root, path.real)}`;
    if (isWithin(this.#root, path.real)) return undefined;
    if (this.#outputFolder && isWithin(this.#outputFolder, path.real)) return undefined;
    return `reads outside the workspace: ${path.real}`;
  }

  ofWrite({ real, links }: PathIdentity): string | undefined {
    if (!isWithin(this.#root, real)) return `writes outside the workspace: ${real}`;
    const shown = displayPath(this.#root, real);
    const segments = [real, ...links].flatMap((path) => displayPath(this.#root, path).toLowerCase().split("/"));
    if (segments.includes(".git")) return `writes git's own files: ${shown}`;
    const isOwn = segments.includes(PROJECT_FOLDER) || this.#ownFiles.some((own) => isWithin(own, real.toLowerCase()));
    return isOwn ? `writes the agent's own config or tools: ${shown}` : undefined;
  }
}
