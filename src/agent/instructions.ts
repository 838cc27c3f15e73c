import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import { attempt } from "../contract/errors.ts";
import type { AgentEvent } from "../contract/event.ts";
import { file } from "../contract/footprint.ts";
import { confirmRead, decide } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { Note } from "../loop/system.ts";
import { statFile } from "../workspace/files.ts";
import { configFolder, userClaudeFolder } from "../workspace/folders.ts";
import { identify, isWithin } from "../workspace/identity.ts";
import { projectFolders, projectRoot } from "../workspace/project.ts";
import { leftOut, readMarkdown } from "./markdown-file.ts";
import type { Owners } from "./skills.ts";

const AGENTS = "AGENTS.md";
const CLAUDE = ["CLAUDE.md", ".claude/CLAUDE.md"];
const MAX_BYTES = 100_000;
const MAX_IMPORT_DEPTH = 5;
const MAX_IMPORTS = 100;
const MAX_IMPORTED_BYTES = 200_000;

/** The standing instructions: the user's own first, then the project's from its root down to the workspace. */
export class Instructions {
  #preloaded: { readonly owners: Owners; readonly notes: Note[] } | undefined;

  /**
   * Reads the files before anybody can be asked, so that they can be named at the start. The next `load` takes the
   * result, unless a file needed consent. Then it reads them again, and asks.
   */
  async preload(dispatcher: Dispatcher, owners: Owners): Promise<Note[]> {
    const events: AgentEvent[] = [];
    const unattended = { ...dispatcher, approver: () => undefined, emit: (it: AgentEvent) => void events.push(it) };
    const reader = new NoteReader(unattended, new AbortController().signal);
    const notes = await reader.read(owners);
    if (reader.lackedConsent) return notes;
    for (const event of events) dispatcher.emit(event);
    this.#preloaded = { owners, notes };
    return notes;
  }

  async load(dispatcher: Dispatcher, owners: Owners, signal: AbortSignal): Promise<Note[]> {
    const early = this.#preloaded;
    this.#preloaded = undefined;
    const isSame = early?.owners.user === owners.user && early.owners.project === owners.project;
    return isSame ? early.notes : new NoteReader(dispatcher, signal).read(owners);
  }
}

class NoteReader {
  /** A file was left out because nobody could be asked. */
  lackedConsent = false;
  readonly #notes: Note[] = [];
  readonly #dispatcher: Dispatcher;
  readonly #signal: AbortSignal;
  /** Real paths, so that a file is read once however it is named, and a cycle of imports ends. */
  readonly #seen = new Set<string>();
  readonly #imported = { files: 0, bytes: 0 };

  constructor(dispatcher: Dispatcher, signal: AbortSignal) {
    this.#dispatcher = dispatcher;
    this.#signal = signal;
  }

  async read({ user, project }: Owners): Promise<Note[]> {
    if (user) await this.#addUserNote();
    for (const folder of project ? projectFolders(this.#dispatcher.root) : []) {
      if (existsSync(join(folder, AGENTS))) await this.#addProjectNote(folder, AGENTS);
      else {
        for (const name of CLAUDE.filter((it) => existsSync(join(folder, it))))
          await this.#addImports(await this.#addProjectNote(folder, name), "project");
      }
    }
    return this.#notes;
  }

  async #addUserNote(): Promise<void> {
    const add = (folder: string, name: string) =>
      this.#add(join(folder, name), `The user's own ${name}, for every project`, () => {});
    if (existsSync(join(configFolder(), AGENTS))) await add(configFolder(), AGENTS);
    else await this.#addImports(await add(userClaudeFolder(), "CLAUDE.md"), "user");
  }

  /** The file is read under the same rule as any other, because it may be a symlink to a secret. */
  #addProjectNote(folder: string, name: string): Promise<Note | undefined> {
    const { root, policy } = this.#dispatcher;
    const path = join(relative(root, folder), name);
    const title = folder === root ? `The workspace's ${name}` : `The ${name} of ${folder}, whose paths start there`;
    return this.#add(path, title, async (real) => {
      // The project's own instructions need no consent just for lying above the workspace.
      if (folder !== root && isWithin(projectRoot(root), real) && policy.maySearch(real)) return;
      const call = { id: name, name: "read_file", input: { path }, summary: path, footprint: { reads: [file(path)] } };
      const consent = await confirmRead(this.#dispatcher, call, this.#signal);
      this.lackedConsent ||= consent.kind === "deny" && consent.by === "nobody";
      if (consent.kind !== "allow") throw new Error(`reading ${real} was not allowed.`);
    });
  }

  /** Goes level by level, so that a file's depth is that of its shortest chain, and the nearest imports fit first. */
  async #addImports(top: Note | undefined, owner: keyof Owners): Promise<void> {
    const { root } = this.#dispatcher;
    const queue = top ? [{ note: top, depth: 0 }] : [];
    for (const { note, depth } of queue) {
      for (const found of importsOf(note.text, identify(root, note.path).real)) {
        const { real } = identify(root, found);
        const isInside = isWithin(projectRoot(root), real);
        const path = isInside ? relative(root, real) : real;
        const title = `${path}, which ${note.path} imports`;
        const imported = await this.#add(path, title, (_, bytes) => {
          // Any checkout can write an import, so no answer and no rule lets one leave the project.
          if (owner === "project" && !isInside) throw new Error("an import has to lie inside the project.");
          this.#admitImport(found, depth + 1, bytes);
        });
        if (imported) queue.push({ note: imported, depth: depth + 1 });
      }
    }
  }

  /** No answer and no rule lets an import reach a secret. */
  #admitImport(path: string, depth: number, bytes: number): void {
    const { root, policy } = this.#dispatcher;
    const identity = identify(root, path);
    const identities = new Map([[path, identity]]);
    const { kind } = decide(this.#dispatcher, { names: ["read_file"], footprint: { reads: [file(path)] }, identities });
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
      const text = await readMarkdown(real);
      if (!text.trim()) return undefined;
      this.#notes.push({ path, title, text });
      return this.#notes.at(-1);
    } catch (error) {
      this.#signal.throwIfAborted();
      this.#dispatcher.emit({ type: "notice", level: "warning", text: leftOut(path, error) });
      return undefined;
    }
  }
}

/** Text in which `@` imports nothing: a fenced block, a comment, and a code span within one paragraph. */
const NOT_PROSE = [
  /^[ \t>]*(?:[-*+] |\d+\. )?(?<fence>`{3,}(?!`)(?!.*`)|~{3,})[\s\S]*?(?:^[ \t>]*\k<fence>[`~]*[ \t]*$|(?![\s\S]))/,
  /<!--[\s\S]*?(?:-->|(?![\s\S]))/,
  /(?<!`)(?<ticks>`+)(?!`)(?:(?!\n\n)[\s\S])*?(?<!`)\k<ticks>(?!`)/,
];
const NOT_PROSE_ANYWHERE = new RegExp(NOT_PROSE.map(({ source }) => source).join("|"), "gm");

/** An `@` in the middle of a word belongs to an e-mail address. A space in a path is written `\ `. */
const MENTION = /(?<=^|[\s(*_])@((?:\\ |\S){1,300})/g;
/** Each mention is looked up on the disk before the agent starts. */
const MAX_MENTIONS = 1000;
/** What may follow a path without a space: a link's anchor, punctuation, or a Korean particle. */
const ENDINGS = [/#.*/, /[.,;:!?)*_"'。、]+$/, /(?<=\w)[가-힣]+$/];

/** The files that a CLAUDE.md imports with `@path`. A mention that names no file, such as `@types/node`, is only text. */
function importsOf(text: string, importer: string): string[] {
  const mentions = [...text.replace(NOT_PROSE_ANYWHERE, " ").matchAll(MENTION)].map(([, it = ""]) => it);
  return [...new Set(mentions)].slice(0, MAX_MENTIONS).flatMap((mention) => {
    const spellings = [mention.replaceAll("\\ ", " ")];
    for (const ending of ENDINGS) spellings.push((spellings.at(-1) ?? "").replace(ending, ""));
    const paths = [...new Set(spellings)].map((it) =>
      isAbsolute(it) || it.startsWith("~/") ? it : `${dirname(importer)}/${it}`,
    );
    return paths.find((path) => attempt(() => statFile(identify("/", path).real, path))) ?? [];
  });
}
