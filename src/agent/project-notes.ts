import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { file } from "../contract/footprint.ts";
import { confirmRead, judge } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { Note } from "../loop/system.ts";
import { readWhole, statFile } from "../workspace/files.ts";
import { configFolder } from "../workspace/folders.ts";
import { identify, isWithin } from "../workspace/identity.ts";
import { projectFolders, projectRoot } from "../workspace/project.ts";
import { codecFor, decodeWhole, EncodingError, withoutBom } from "../workspace/text.ts";
import { importsOf } from "./note-imports.ts";

const AGENTS = "AGENTS.md";
const CLAUDE = ["CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_BYTES = 100_000;
const MAX_IMPORT_DEPTH = 5;
const MAX_IMPORTS = 100;
const MAX_IMPORTED_BYTES = 200_000;

/** The standing instructions: the user's own first, then the project's from its root down to the workspace. */
export async function loadNotes(
  dispatcher: Dispatcher,
  { user, project }: { user: boolean; project: boolean },
  signal: AbortSignal,
): Promise<Note[]> {
  const reader = new NoteReader(dispatcher, signal);
  if (user) await reader.addUserNote();
  for (const folder of project ? projectFolders(dispatcher.root) : []) {
    if (existsSync(join(folder, AGENTS))) await reader.addProjectNote(folder, AGENTS);
    else {
      for (const name of CLAUDE.filter((it) => existsSync(join(folder, it))))
        await reader.addImports(await reader.addProjectNote(folder, name));
    }
  }
  return reader.notes;
}

class NoteReader {
  readonly notes: Note[] = [];
  readonly #dispatcher: Dispatcher;
  readonly #signal: AbortSignal;
  /** Real paths, so that a file is read once however it is named, and a cycle of imports ends. */
  readonly #seen = new Set<string>();
  readonly #imported = { files: 0, bytes: 0 };

  constructor(dispatcher: Dispatcher, signal: AbortSignal) {
    this.#dispatcher = dispatcher;
    this.#signal = signal;
  }

  async addUserNote(): Promise<void> {
    await this.#add(join(configFolder(), AGENTS), "The user's own AGENTS.md, for every project", () => {});
  }

  /** The file is read under the same rule as any other, because it may be a symlink to a secret. */
  addProjectNote(folder: string, name: string): Promise<Note | undefined> {
    const { root, policy } = this.#dispatcher;
    const path = join(relative(root, folder), name);
    const title = folder === root ? `The workspace's ${name}` : `The ${name} of ${folder}, whose paths start there`;
    return this.#add(path, title, async (real) => {
      // The project's own instructions need no consent just for lying above the workspace.
      if (folder !== root && isWithin(projectRoot(root), real) && policy.maySearch(real)) return;
      const call = { id: name, name: "read_file", input: { path }, summary: path, footprint: { reads: [file(path)] } };
      const { kind } = await confirmRead(this.#dispatcher, call, this.#signal);
      if (kind !== "allow") throw new Error(`reading ${real} was not allowed.`);
    });
  }

  /** Goes level by level, so that a file's depth is that of its shortest chain, and the nearest imports fit first. */
  async addImports(top: Note | undefined): Promise<void> {
    const { root } = this.#dispatcher;
    const queue = top ? [{ note: top, depth: 0 }] : [];
    for (const { note, depth } of queue) {
      for (const found of importsOf(note.text, identify(root, note.path).real)) {
        const { real } = identify(root, found);
        const path = isWithin(projectRoot(root), real) ? relative(root, real) : real;
        const title = `${path}, which ${note.path} imports`;
        const imported = await this.#add(path, title, (_, bytes) => this.#admitImport(found, depth + 1, bytes));
        if (imported) queue.push({ note: imported, depth: depth + 1 });
      }
    }
  }

  /** Any checkout can write an import, so no answer and no rule lets one reach a secret or leave the project. */
  #admitImport(path: string, depth: number, bytes: number): void {
    const { root, policy } = this.#dispatcher;
    const identity = identify(root, path);
    if (!isWithin(projectRoot(root), identity.real)) throw new Error("an import has to lie inside the project.");
    const footprint = { reads: [file(path)] };
    const { kind } = judge(this.#dispatcher, {
      names: ["read_file"],
      footprint,
      identities: new Map([[path, identity]]),
    });
    if (kind === "deny" || ![identity.real, ...identity.links].every((it) => policy.maySearch(it)))
      throw new Error("it is a secret, or a rule denies reading it.");
    if (depth > MAX_IMPORT_DEPTH) throw new Error(`imports go at most ${MAX_IMPORT_DEPTH} levels deep.`);
    const imported = this.#imported;
    if (imported.files === MAX_IMPORTS || imported.bytes + bytes > MAX_IMPORTED_BYTES)
      throw new Error(`the limit for imports is ${MAX_IMPORTS} files and ${MAX_IMPORTED_BYTES} bytes in all.`);
    imported.files++;
    imported.bytes += bytes;
  }

  /** `admit` throws if the file may not be read. A file that cannot be used costs a warning. */
  async #add(path: string, title: string, admit: (real: string, bytes: number) => unknown): Promise<Note | undefined> {
    try {
      const { real } = identify(this.#dispatcher.root, path);
      const stats = !this.#seen.has(real) && statFile(real, "it");
      if (!stats) return undefined;
      this.#seen.add(real);
      if (stats.size > MAX_BYTES) throw new Error(`it has ${stats.size} bytes, and the limit is ${MAX_BYTES}.`);
      await admit(real, stats.size);
      const bytes = await readWhole(real, "it");
      const text = bytes && withoutBom(decodeWhole(await codecFor("it"), bytes)).replace(/\r\n?/g, "\n");
      if (!text?.trim()) return undefined;
      this.notes.push({ path, title, text });
      return this.notes.at(-1);
    } catch (error) {
      this.#signal.throwIfAborted();
      const why = error instanceof EncodingError ? `${error.fault} Save it as UTF-8.` : messageOf(error);
      this.#dispatcher.emit({ type: "notice", level: "warning", text: `${path} is left out: ${why}` });
      return undefined;
    }
  }
}
