import type { PathIdentity } from "../contract/footprint.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";
import { projectRoot } from "../workspace/project.ts";
import { ProtectedPaths } from "../workspace/protected-paths.ts";
import { Secrets } from "../workspace/secrets.ts";

export interface AgentPaths {
  readonly root: string;
  /** Where this conversation's long outputs are saved. */
  readonly outputFolder?: string;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly toolFiles?: readonly string[];
  /** The real paths of the skills' folders. Reading below them needs no consent, except for a secret. */
  readonly skillFolders?: readonly string[];
}

type LinkedPath = Pick<PathIdentity, "real" | "links">;

/** Says why reading a path needs consent, or why no rule can allow writing it. */
export class PathConcerns {
  readonly root: string;
  /** The real paths of the files that the user has handed over. */
  readonly handedOver = new Set<string>();
  readonly #outputFolder: string | undefined;
  readonly #skillFolders: readonly string[];
  readonly #secrets: Secrets;
  readonly #protected: ProtectedPaths;

  constructor({ root, outputFolder, toolFiles, skillFolders = [] }: AgentPaths) {
    this.#skillFolders = skillFolders;
    this.root = root;
    this.#secrets = new Secrets(projectRoot(root));
    this.#outputFolder = outputFolder && identify(root, outputFolder).real;
    this.#protected = new ProtectedPaths(root, toolFiles);
  }

  isSecret({ real, links }: LinkedPath): boolean {
    // This conversation's long outputs lie in the agent's own folder, and the model has been told to read them.
    if (this.#isOutput(real)) return false;
    return links.some((link) => this.#secrets.hasName(link)) || this.#secrets.has(real);
  }

  ofRead(path: PathIdentity, workspace = this.root): string | undefined {
    if (this.isSecret(path)) return `reads a secret: ${displayPath(this.root, path.real)}`;
    const isOpen = [workspace, ...this.#skillFolders].some((folder) => isWithin(folder, path.real));
    if (isOpen || this.#isOutput(path.real) || this.handedOver.has(path.real)) return undefined;
    return `reads outside the workspace: ${path.real}`;
  }

  /** `isLink` is set if the path itself is to become a symlink. */
  ofWrite({ real, ...linkFacts }: LinkedPath & { isLink?: boolean }, workspace = this.root): string | undefined {
    if (!isWithin(workspace, real)) return `writes outside the workspace: ${real}`;
    const what = this.#protected.whatIs(real, linkFacts);
    return what && `writes ${what}: ${displayPath(this.root, real)}`;
  }

  #isOutput(real: string): boolean {
    return this.#outputFolder !== undefined && isWithin(this.#outputFolder, real);
  }
}
