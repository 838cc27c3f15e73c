import { constants } from "node:fs";
import { resolve } from "node:path";
import { forEachChild, type SyntaxNode } from "unbash";
import { canAccess } from "../../../src/workspace/files.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import type { CommandLine, SimpleCommand } from "./parse.ts";

/** The absolute folders in which a command may run, as bash spells them. Undefined if they cannot be known. */
type Folders = readonly string[] | undefined;

export interface Place {
  readonly workspace: string;
  readonly folders?: Folders;
}

/** Where the shell may be after a part of the line, if that part succeeds and if it fails. */
type FoldersAfter = Record<"success" | "failure", Folders>;

const MAX_FOLDERS = 8;
const MAX_FOLDER_LENGTH = 1000;

/** Follows the line's `cd` commands, as the disk is now, and gives each command the folders in which it may run. */
export function locateLine(line: CommandLine): CommandLine {
  const moves = new Map<SyntaxNode, SimpleCommand>(line.commands.filter(changesFolder).map((it) => [it.node, it]));
  const found = new Map<SyntaxNode, Folders>();
  const follow = (node: SyntaxNode, from: Folders): FoldersAfter => {
    if (node.type === "AndOr") {
      let outcomes: FoldersAfter = { success: from, failure: [] };
      for (const [index, next] of node.commands.entries()) {
        const isOr = node.operators[index - 1] === "||";
        const { success, failure } = follow(next, isOr ? outcomes.failure : outcomes.success);
        outcomes = isOr
          ? { success: union(outcomes.success, success), failure }
          : { success, failure: union(outcomes.failure, failure) };
      }
      return outcomes;
    }
    let current = from;
    // Pipeline stages, subshells and substitutions run in a shell of their own, so a `cd` in them does not last.
    const isStaged = node.type === "Pipeline" && node.commands.length > 1;
    const isApart = isStaged || /^(Subshell|CommandExpansion|ProcessSubstitution)$/.test(node.type);
    forEachChild(node, (child) => {
      const { success, failure } = follow(child, current);
      if (!isStaged) current = union(success, failure);
    });
    if (node.type === "Command") found.set(node, from);
    const move = moves.get(node);
    if (move) return outcomesOfCd({ ...move, folders: from });
    return isApart ? { success: from, failure: from } : { success: current, failure: current };
  };
  if (moves.size > 0) follow(line.script, [line.workspace]);
  // A command that seems out of reach is judged in every folder that the line has been in.
  const everywhere = [...found.values()].reduce(union, [line.workspace]);
  const foldersOf = ({ node }: SimpleCommand): Folders =>
    moves.size === 0 || found.get(node)?.length === 0 ? everywhere : found.get(node);
  return { ...line, commands: line.commands.map((command) => ({ ...command, folders: foldersOf(command) })) };
}

export const changesFolder = ({ words }: SimpleCommand): boolean => /^(cd|pushd|popd)$/.test(words[0] ?? "");

/** The folders that a plain `cd DIR` leads to. */
export function targetsOfCd({ words, assignments, folders: from }: SimpleCommand): Folders {
  const [program, folder, ...rest] = words;
  if (program !== "cd" || !folder || folder.startsWith("-") || rest.length + assignments.length > 0) return undefined;
  // Bash resolves `..` by the spelling of the path, and follows symlinks first only if that folder does not exist.
  const isAmbiguous = (start: string): boolean =>
    folder.split("/").includes("..") && canEnter(resolve(start, folder)) !== canEnter(`${start}/${folder}`);
  if (folder.startsWith("/")) return isAmbiguous("") ? undefined : [resolve(folder)];
  return from?.some(isAmbiguous) ? undefined : from?.map((start) => resolve(start, folder));
}

function outcomesOfCd(command: SimpleCommand): FoldersAfter {
  const success = targetsOfCd(command);
  const failure = command.folders;
  if (success?.some((folder) => folder.length > MAX_FOLDER_LENGTH)) return { success: undefined, failure };
  return { success, failure: success?.every(canEnter) ? [] : failure };
}

function union(a: Folders, b: Folders): Folders {
  const both = a && b && [...new Set([...a, ...b])];
  return both && both.length <= MAX_FOLDERS ? both : undefined;
}

const canEnter = (folder: string): boolean => canAccess(`${folder}/.`, constants.X_OK);

/** Makes a command's path relative to the workspace. A leading tilde is literal, since bash did not expand it. */
export function pathFrom(folder: string, path: string, workspace: string): string {
  if (path.startsWith("/")) return path;
  if (folder !== workspace) return `${folder}/${path}`;
  return path.startsWith("~") ? `./${path}` : path;
}

/** Where a command's path may lead. The workspace stands in for folders that are unknown. */
export const realPathsOf = (path: string, { workspace, folders = [workspace] }: Place): string[] =>
  folders.map((folder) => identify(workspace, pathFrom(folder, path, workspace)).real);

export const leavesWorkspace = (path: string, place: Place): boolean =>
  realPathsOf(path, place).some((real) => !isWithin(place.workspace, real));
