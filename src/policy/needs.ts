import { dirname } from "node:path";
import { type Identities, kindOf, type PathIdentity, pathsIn, type Resource } from "../contract/footprint.ts";
import { type Approval, type CallDeclaration, exactPattern, type Mention, type RuleTarget } from "../contract/tool.ts";
import { displayPath, identify, isWithin } from "../workspace/identity.ts";
import { looksSecret } from "../workspace/secrets.ts";
import type { PathConcerns } from "./path-concerns.ts";
import { EDITING_TOOLS, type PathRule } from "./permissions.ts";
import {
  CONFINED,
  deniesText,
  escapeGlob,
  globIn,
  matchesText,
  namesKey,
  namesTool,
  spellsOut,
  withoutConfinement,
} from "./rule.ts";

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
interface Need {
  readonly concern?: string;
  /** Whether a rule without a pattern, such as `edit_file`, covers this need. */
  readonly byName: boolean;
  /** A rule's pattern has to match the path, or else one of the texts. */
  readonly path?: string;
  readonly texts?: readonly string[];
  /** The words of those texts for which no wildcard stands. */
  readonly hazards?: readonly string[];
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

function needsOf(subject: Subject, mentions: readonly Mentioned[], concerns: PathConcerns): Need[] {
  const { footprint, target, approval, folder } = subject;
  const { root } = concerns;
  const observes = kindOf(footprint) === "observation";
  const asks = asksByDefault(approval, observes);
  const secrets = mentions.filter((path) => concerns.isSecret(path));
  const isListed = (resource: Resource): boolean => resource.kind === "path" && resource.namesOnly === true;
  const opened = footprint.reads?.filter((it) => !isListed(it));
  const listedOutside = pathsOf(subject, footprint.reads?.filter(isListed)).filter(({ real }) => !isWithin(root, real));
  const reads = [...pathsOf(subject, opened), ...listedOutside, ...(target ? [] : secrets)].flatMap((path): Need[] => {
    const concern = concerns.ofRead(path, folder);
    if (!concern) return [];
    const secret = concerns.isSecret(path);
    const parent = path.isFolder ? path.real : dirname(path.real);
    const offer = secret || parent === "/" ? escapeGlob(displayPath(root, path.real)) : `${escapeGlob(parent)}/**`;
    return [{ concern, byName: observes, path: path.real, secret, offer: [offer] }];
  });

  if (target) {
    const ofReads = observes ? reads : [];
    return asks || ofReads.length + secrets.length > 0 ? needsOfTarget(target, ofReads, secrets, root) : [];
  }

  const own = (footprint.writes ?? footprint.reads ?? []).filter(isJudged).flatMap((resource): Need[] => {
    const [path] = pathsOf(subject, [resource]);
    const concern = path && !observes && concerns.ofWrite(path, folder);
    if (concern) return [{ concern, byName: false, offer: [] }];
    if (!asks) return [];
    if (path && !observes && concerns.isSecret(path)) {
      const shown = displayPath(root, path.real);
      const offer = [escapeGlob(shown)];
      return [{ concern: `writes a secret: ${shown}`, byName: false, path: path.real, secret: true, offer }];
    }
    if (path) return [{ byName: true, path: path.real }];
    if (resource.kind === "key") return [{ byName: true, texts: [resource.key] }];
    return observes ? [] : [{ byName: true }];
  });
  return [...own, ...reads, ...(asks && own.length === 0 ? [{ byName: true }] : [])];
}

/** A rule's pattern is matched against a target's texts, so they take over the concerns of what the call reads. */
function needsOfTarget({ allow }: RuleTarget, reads: Need[], secrets: Mentioned[], root: string): Need[] {
  const needFor = (named: Mentioned | undefined): Need => ({
    byName: true,
    concern: named ? `names a secret: ${displayPath(root, named.real)}` : reads[0]?.concern,
    secret: named !== undefined || reads.some(({ secret }) => secret),
  });
  if (allow.length === 0) return [{ ...needFor(secrets[0]), offer: [] }];
  const suggested = allow.map(({ text, suggest }) => suggest ?? exactPattern(text));
  return allow.map(({ text, shorter = text, hazards }) => {
    const need = needFor(secrets.find(({ by }) => by === text));
    return { ...need, texts: [text, shorter], hazards, offer: need.secret ? [exactPattern(text)] : suggested };
  });
}

/** The needs of a call that neither these allow rules nor a hook's approval cover. */
export function openNeeds(subject: Subject, mentions: Mentioned[], rules: PathRule[], concerns: PathConcerns): Need[] {
  const naming = rules.filter((rule) => namesTool(rule, subject.names));
  return needsOf(subject, mentions, concerns)
    .filter(({ byName, secret }) => !(subject.hook && byName && !secret))
    .filter((need) => !naming.some((rule) => covers(rule, need, subject)));
}

function covers({ pattern: written, matchesPath }: PathRule, need: Need, { footprint }: Subject): boolean {
  const { byName, path, secret, hazards = [], offer = [] } = need;
  if (written === undefined) return byName;
  const pattern = footprint.access === "workspace-write" ? withoutConfinement(written) : written;
  const texts = need.texts?.map((text) => text.normalize("NFC")) ?? [];
  const isExact = (path === undefined ? texts.map(exactPattern) : offer).includes(pattern);
  const words = globIn(pattern).split(/[\s'"=]/);
  if (!isExact && secret && !words.some((word) => looksSecret(word))) return false;
  if (!isExact && !hazards.every((word) => spellsOut(pattern, word))) return false;
  return path === undefined ? texts.some((text) => matchesText(pattern, text)) : matchesPath(path);
}

/** The rules that "always allow" offers for these needs. */
export function offersFor({ names: [name], footprint }: Subject, needs: readonly Need[]): string[] {
  if (needs.some(({ offer }) => offer?.length === 0)) return [];
  // The user saw a command that the sandbox confines, so the rule does not cover the same words outside it.
  const start = footprint.access === "workspace-write" ? `${CONFINED} ` : "";
  return [...new Set(needs.flatMap(({ offer }) => offer?.map((pattern) => `${name}(${start}${pattern})`) ?? name))];
}

export function denies(rule: PathRule, subject: Subject, mentions: () => Mentioned[]): boolean {
  const { pattern } = rule;
  const { footprint, target } = subject;
  const isDenied = ({ real, links }: PathIdentity): boolean => [real, ...links].some(rule.matchesPath);
  if (matchesText(rule.tool, "read_file")) {
    const mentioned = pattern === undefined ? [] : mentions();
    if ([...pathsOf(subject, footprint.reads), ...mentioned].some(isDenied)) return true;
  }
  // Either editing tool can make any change to a file, so a path that is kept from one file tool is kept from both.
  const isEdit = EDITING_TOOLS.includes(subject.names[0]) && pattern !== undefined && rule.guardsChanging;
  if (!namesTool(rule, subject.names) && !isEdit) return false;
  if (pattern === undefined) return true;
  if (target) return target.deny.some((text) => deniesText(pattern, text));
  // A call that does not say what it writes might touch what the pattern names, so the rule denies it.
  const writesAnything = footprint.writes?.some(({ kind }) => kind === "everything" || kind === "every-path");
  if (kindOf(footprint) === "unknown" || writesAnything) return true;
  const resources = [...(footprint.reads ?? []), ...(footprint.writes ?? [])];
  if (resources.some((it) => it.kind === "key" && namesKey(pattern, it.key))) return true;
  return [...pathsOf(subject, resources), ...mentions()].some(isDenied);
}

const isJudged = (resource: Resource): boolean => resource.kind !== "path" || !resource.own;

function pathsOf({ identities }: Subject, resources: readonly Resource[] = []): PathIdentity[] {
  return pathsIn(resources.filter(isJudged)).flatMap((path) => identities.get(path) ?? []);
}

type Mentioned = PathIdentity & { readonly by?: string };

/** Resolving mentions reads the disk, so it is done at most once, and only when they are needed. */
export function mentionsOf({ mentions = [] }: Subject, root: string): () => Mentioned[] {
  const resolve = ({ path, by, onlyIf }: Mention): Mentioned[] => {
    const identity = identify(root, path);
    const isWord = (onlyIf && identity.missing.length > 0) || (onlyIf === "is-file" && identity.isFolder);
    return isWord ? [] : [{ ...identity, by }];
  };
  let resolved: Mentioned[] | undefined;
  return () => (resolved ??= mentions.flatMap(resolve));
}
