import { dirname } from "node:path";
import { type Identities, kindOf, type PathIdentity, pathsIn, type Resource } from "../contract/footprint.ts";
import { type Approval, type CallDeclaration, exactPattern } from "../contract/tool.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";
import { projectRoot } from "../workspace/project.ts";
import { ProtectedPaths } from "../workspace/protected-paths.ts";
import { Secrets } from "../workspace/secrets.ts";
import { escapeGlob } from "./rule.ts";

/** A call as the policy sees it. */
export interface Subject extends CallDeclaration {
  /** The names by which a rule can name the call's tool. The rules that the gate offers use the first. */
  readonly names: readonly [string, ...string[]];
  readonly identities: Identities;
  readonly approval?: Approval;
  /** The call changes nothing except through `updateFile`, as the file tools do. */
  readonly supportsDryRun?: boolean;
  /** A hook's `allow` counts as a rule for the whole tool. Its `ask` asks whatever the mode and the allow rules say. */
  readonly hook?: { readonly decision: "allow" | "ask"; readonly reason?: string };
}

/** One thing about a call that needs consent. Rules allow a call when they cover each of its needs. */
export interface Need {
  readonly concern?: string;
  /** Whether a rule without a pattern, such as `edit_file`, covers this need. */
  readonly byName: boolean;
  /** What a rule's pattern is matched against. */
  readonly text?: string;
  /** A pattern may match this in place of `text`. */
  readonly shorter?: string;
  /** The words of `text` for which no wildcard stands. */
  readonly hazards?: readonly string[];
  readonly path?: string;
  /** Only a pattern that names a secret covers this need. `**` does not. */
  readonly secret?: boolean;
  /** The patterns that "always allow" offers. If this is absent, it offers the tool's name alone. */
  readonly offer?: readonly string[];
}

/** Whether a call asks when no rule and no mode covers it. Actions do and observations do not, unless the tool says. */
export const asksByDefault = (approval: Approval | undefined, observes: boolean): boolean =>
  approval ? approval === "ask" : !observes;

/** The same for a tool as a config declares it. */
export const configuredToolAsks = (tool: { approval?: Approval; reads?: unknown; writes?: unknown }): boolean =>
  asksByDefault(tool.approval, tool.reads !== undefined && tool.writes === undefined);

export function needsOf(
  subject: Subject,
  mentions: readonly Mentioned[],
  root: string,
  concerns: PathConcerns,
): Need[] {
  const { footprint, target, approval } = subject;
  const observes = kindOf(footprint) === "observation";
  const asks = asksByDefault(approval, observes);
  const secrets = mentions.filter((path) => concerns.isSecret(path));
  const isListed = (resource: Resource): boolean => resource.kind === "path" && resource.namesOnly === true;
  const { reads: resources = [] } = footprint;
  const opened = resources.filter((it) => !isListed(it));
  const listedOutside = pathsOf(subject, resources.filter(isListed)).filter(({ real }) => !isWithin(root, real));
  const reads = [...pathsOf(subject, opened), ...listedOutside, ...(target ? [] : secrets)].flatMap((path): Need[] => {
    const concern = concerns.ofRead(path, subject.folder);
    if (!concern) return [];
    const secret = concerns.isSecret(path);
    const folder = path.isFolder ? path.real : dirname(path.real);
    const offer = secret || folder === "/" ? escapeGlob(displayPath(root, path.real)) : `${escapeGlob(folder)}/**`;
    return [{ concern, byName: observes, path: path.real, secret, offer: [offer] }];
  });

  if (target) {
    const concern = observes ? reads[0]?.concern : undefined;
    if (!asks && !concern && secrets.length === 0) return [];
    const texts = target.allow?.length ? target.allow : [undefined];
    const readsSecret = observes && reads.some(({ secret }) => secret);
    return texts.map((text): Need => {
      const exact = text === undefined ? [] : [exactPattern(text)];
      const shorter = text !== undefined && Object.hasOwn(target.shorter ?? {}, text) ? target.shorter?.[text] : text;
      const command = { byName: true, text, shorter, hazards: text === undefined ? [] : target.hazards?.get(text) };
      const named = secrets.find(({ by }) => text === undefined || by === text);
      if (named)
        return { ...command, concern: `names a secret: ${displayPath(root, named.real)}`, secret: true, offer: exact };
      if (readsSecret) return { ...command, concern, secret: true, offer: exact };
      return { ...command, concern, offer: target.suggest };
    });
  }

  const own = (footprint.writes ?? footprint.reads ?? []).filter(isJudged).flatMap((resource): Need[] => {
    const path = resource.kind === "path" ? subject.identities.get(resource.path) : undefined;
    const concern = path && !observes ? concerns.ofWrite(path, subject.folder) : undefined;
    if (concern) return [{ concern, byName: false, offer: [] }];
    if (!asks) return [];
    if (path && !observes && concerns.isSecret(path)) {
      const shown = displayPath(root, path.real);
      const offer = [escapeGlob(shown)];
      return [{ concern: `writes a secret: ${shown}`, byName: false, path: path.real, secret: true, offer }];
    }
    if (path) return [{ byName: true, path: path.real }];
    if (resource.kind === "key") return [{ byName: true, text: resource.key }];
    return observes ? [] : [{ byName: true }];
  });
  return [...own, ...reads, ...(asks && own.length === 0 ? [{ byName: true }] : [])];
}

const isJudged = (resource: Resource): boolean => resource.kind !== "path" || !resource.own;

export function pathsOf({ identities }: Subject, resources: readonly Resource[] = []): PathIdentity[] {
  return pathsIn(resources.filter(isJudged)).flatMap((path) => identities.get(path) ?? []);
}

export type Mentioned = PathIdentity & { readonly by?: string };

export function mentionsOf({ mentions = [] }: Subject, root: string): Mentioned[] {
  return mentions.flatMap(({ path, by, onlyIf }) => {
    const identity = identify(root, path);
    const isWord = (onlyIf && identity.missing.length > 0) || (onlyIf === "is-file" && identity.isFolder);
    return isWord ? [] : { ...identity, by };
  });
}

export interface AgentPaths {
  readonly root: string;
  /** Where this conversation's long outputs are saved. */
  readonly outputFolder?: string;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly toolFiles?: readonly string[];
  /** The real paths of the skills' folders. Reading below them needs no consent, except for a secret. */
  readonly skillFolders?: readonly string[];
}

/** `isLink` is set if the path itself is to become a symlink. */
export type WrittenPath = Pick<PathIdentity, "real" | "links"> & { readonly isLink?: boolean };

/** Says why reading a path needs consent, or why no rule can allow writing it. */
export class PathConcerns {
  readonly #root: string;
  readonly #outputFolder: string | undefined;
  readonly #skillFolders: readonly string[];
  readonly #secrets: Secrets;
  readonly #protected: ProtectedPaths;
  /** The real paths of the files that the user has handed over. */
  readonly #handedOver = new Set<string>();

  constructor({ root, outputFolder, toolFiles, skillFolders = [] }: AgentPaths) {
    this.#skillFolders = skillFolders;
    this.#root = root;
    this.#secrets = new Secrets(projectRoot(root));
    this.#outputFolder = outputFolder && identify(root, outputFolder).real;
    this.#protected = new ProtectedPaths(root, toolFiles);
  }

  isSecret({ real, links }: Pick<PathIdentity, "real" | "links">): boolean {
    // This conversation's long outputs lie in the agent's own folder, and the model has been told to read them.
    if (this.#isOutput(real)) return false;
    return links.some((link) => this.#secrets.hasName(link)) || this.#secrets.has(real);
  }

  allowReading(file: string): void {
    this.#handedOver.add(identify(this.#root, file).real);
  }

  ofRead(path: PathIdentity, workspace = this.#root): string | undefined {
    if (this.isSecret(path)) return `reads a secret: ${displayPath(this.#root, path.real)}`;
    const isOpen = [workspace, ...this.#skillFolders].some((folder) => isWithin(folder, path.real));
    if (isOpen || this.#isOutput(path.real) || this.#handedOver.has(path.real)) return undefined;
    return `reads outside the workspace: ${path.real}`;
  }

  ofWrite({ real, ...linkFacts }: WrittenPath, workspace = this.#root): string | undefined {
    if (!isWithin(workspace, real)) return `writes outside the workspace: ${real}`;
    const what = this.#protected.whatIs(real, linkFacts);
    return what && `writes ${what}: ${displayPath(this.#root, real)}`;
  }

  #isOutput(real: string): boolean {
    return this.#outputFolder !== undefined && isWithin(this.#outputFolder, real);
  }
}
