import { delimiter, isAbsolute } from "node:path";
import { EVERY_PATH, type Footprint, file } from "../../src/contract/footprint.ts";
import type { RuleTarget } from "../../src/contract/tool.ts";
import { identify, isWithin } from "../../src/workspace/identity.ts";
import type { Program } from "../process/run-program.ts";
import { harmlessReads } from "./harmless.ts";
import { parseLine } from "./parse.ts";
import { type Statement, statedFootprint } from "./stated.ts";
import { ruleTarget } from "./target.ts";

export function declare(input: Statement & { command: string }): { footprint: Footprint; target: RuleTarget } {
  const line = parseLine(input.command);
  const paths = harmlessReads(line);
  const footprint = paths ? { reads: [EVERY_PATH, ...paths.map(file)] } : statedFootprint(line, input);
  return { footprint, target: ruleTarget(line) };
}

// With these, git takes no locks and starts no program that a repository's config names for watching or verifying.
const QUIET_GIT = {
  GIT_OPTIONAL_LOCKS: "0",
  GIT_CONFIG_PARAMETERS:
    "'core.fsmonitor=false' 'log.showSignature=false' 'safe.bareRepository=explicit' 'core.quotePath=false'",
};

/** How a command is run and judged, beyond its text. */
export function mannerOf(command: string, root: string): Pick<Program, "env" | "alsoSucceeds"> {
  const line = parseLine(command);
  const [only, second] = line.commands;
  const isLoneSearch = !second && ["grep", "rg"].includes(only?.words[0] ?? "");
  const alsoSucceeds = isLoneSearch ? [1] : [];
  if (!harmlessReads(line)) return { alsoSucceeds };
  // Nobody was asked, so `ls` must not be one that the project brings, as in the node_modules/.bin that npx adds.
  const isProjects = (folder: string): boolean => root !== "/" && isWithin(root, identify(root, folder).real);
  const PATH = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder) && !isProjects(folder));
  return { alsoSucceeds, env: { ...QUIET_GIT, PATH: PATH.join(delimiter) || "/usr/bin:/bin" } };
}
