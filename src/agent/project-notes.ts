import { join, relative } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { file } from "../contract/footprint.ts";
import { confirmRead } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { ProjectNote } from "../loop/system.ts";
import { readWhole, statFile } from "../workspace/files.ts";
import { identify, isWithin } from "../workspace/identity.ts";
import { projectFolders, projectRoot } from "../workspace/project.ts";
import { codecFor, decodeWhole, EncodingError, withoutBom } from "../workspace/text.ts";

const NAME = "AGENTS.md";
const MAX_BYTES = 100_000;

/** Each AGENTS.md from the project's root down to the workspace. */
export async function projectNotes(dispatcher: Dispatcher, signal: AbortSignal): Promise<ProjectNote[]> {
  const notes: ProjectNote[] = [];
  for (const folder of projectFolders(dispatcher.root)) {
    const path = join(relative(dispatcher.root, folder), NAME);
    const text = await readNote(path, dispatcher, signal);
    if (text?.trim()) notes.push({ folder, text });
  }
  return notes;
}

/** The file is read under the same rule as any other, because it may be a symlink to a secret. */
async function readNote(path: string, dispatcher: Dispatcher, signal: AbortSignal): Promise<string | undefined> {
  const { root, policy } = dispatcher;
  const { real } = identify(root, path);
  try {
    const stats = statFile(real, "it");
    if (!stats) return undefined;
    if (stats.size > MAX_BYTES) throw new Error(`it has ${stats.size} bytes, and the limit is ${MAX_BYTES}.`);
    const call = { id: NAME, name: "read_file", input: { path }, summary: path, footprint: { reads: [file(path)] } };
    // The project's own instructions need no consent just for lying above the workspace.
    const isProjectFile = path !== NAME && isWithin(projectRoot(root), real) && policy.maySearch(real);
    if (!isProjectFile && (await confirmRead(dispatcher, call, signal)).kind !== "allow")
      throw new Error(`reading ${real} was not allowed.`);
    const bytes = await readWhole(real, "it");
    return bytes && withoutBom(decodeWhole(await codecFor("it"), bytes)).replace(/\r\n?/g, "\n");
  } catch (error) {
    signal.throwIfAborted();
    const why = error instanceof EncodingError ? `${error.fault} Save it as UTF-8.` : messageOf(error);
    dispatcher.emit({ type: "notice", level: "warning", text: `${path} is left out: ${why}` });
    return undefined;
  }
}
