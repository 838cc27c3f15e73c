import { constants } from "node:fs";
import { resolve } from "node:path";
import { type Command, forEachChild, type SyntaxNode } from "unbash";
import { canAccess } from "../../../src/workspace/files.ts";
import type { CommandLine, SimpleCommand } from "./parse.ts";

/** The absolute folders in which a command may run, as bash spells them. Undefined if they cannot be known. */
export type Folders = readonly string[] | undefined;

/** Where the shell may be after a part of the line, if that part succeeds and if it fails. */
interface FoldersAfter {
  readonly success: Folders;
  readonly failure: Folders;
}

const MAX_FOLDERS = 8;
const MAX_FOLDER_LENGTH = 1000;

/** Follows the line's `cd` commands, as the disk is now, and gives the folders in which each command may run. */
export function foldersIn(line: CommandLine, workspace: string): (command: SimpleCommand) => Folders {
  if (!line.commands.some(changesFolder)) return () => [workspace];
  const commands = new Map(line.commands.map((command) => [command.node, command]));
  const found = new Map<Command | undefined, Folders>();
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
    const command = node.type === "Command" ? commands.get(node) : undefined;
    if (command && changesFolder(command)) return outcomesOfCd(command, from);
    return isApart ? { success: from, failure: from } : { success: current, failure: current };
  };
  follow(line.script, [workspace]);
  // A command that seems out of reach is judged in every folder that the line has been in.
  const everywhere = [...found.values()].reduce(union, [workspace]);
  return ({ node }) => (found.get(node)?.length === 0 ? everywhere : found.get(node));
}

export const changesFolder = ({ words }: SimpleCommand): boolean => /^(cd|pushd|popd)$/.test(words[0] ?? "");

/** The folders that a plain `cd DIR` leads to. */
export function targetsOfCd({ words, assignments }: SimpleCommand, from: Folders): Folders {
  const [program, folder, ...rest] = words;
  if (program !== "cd" || !folder || folder.startsWith("-") || rest.length + assignments.length > 0) return undefined;
  // Bash resolves `..` by the spelling of the path, and follows symlinks first only if that folder does not exist.
  const isAmbiguous = (start: string): boolean =>
    folder.split("/").includes("..") && canEnter(resolve(start, folder)) !== canEnter(`${start}/${folder}`);
  if (folder.startsWith("/")) return isAmbiguous("") ? undefined : [resolve(folder)];
  return from?.some(isAmbiguous) ? undefined : from?.map((start) => resolve(start, folder));
}

function outcomesOfCd(command: SimpleCommand, from: Folders): FoldersAfter {
  const success = targetsOfCd(command, from);
  if (success?.some((folder) => folder.length > MAX_FOLDER_LENGTH)) return { success: undefined, failure: from };
  return { success, failure: success?.every(canEnter) ? [] : from };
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
