import { accessSync, constants, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { utimes } from "node:fs/promises";
import { join } from "node:path";
import { attempt, codeOf, messageOf, type NameOption, tryParseJson, UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { type Fields, fieldsOf } from "../contract/json.ts";
import type { SessionSummary } from "../contract/reports.ts";
import { keepStart } from "../contract/text.ts";
import { History } from "../loop/history.ts";
import { linesOf } from "../workspace/file-chunks.ts";
import { PRIVATE_FILE, stateFolder } from "../workspace/folders.ts";
import { displayPath, isWithin } from "../workspace/identity.ts";
import { lock } from "../workspace/lock.ts";
import { type Header, JournalReader } from "./format.ts";
import { promptIn, Timeline } from "./timeline.ts";

/** The files of one conversation. */
export interface StoredSession {
  readonly id: string;
  readonly folder: string;
  readonly journal: string;
  readonly undoFolder: string;
  readonly outputFolder: string;
  /** This file exists while the conversation applies a command's changes. */
  readonly applyingMark: string;
}

export type Listed = StoredSession & { readonly updated: number };

const conversationsFolder = (): string => join(stateFolder(), "conversations");
export const applyingFolder = (): string => join(stateFolder(), "applying");

export function storedAs(id: string): StoredSession {
  const folder = join(conversationsFolder(), id);
  return {
    id,
    folder,
    journal: join(folder, "journal.jsonl"),
    undoFolder: join(folder, "undo"),
    outputFolder: join(folder, "output"),
    applyingMark: join(applyingFolder(), id),
  };
}

export function newId(): string {
  const day = new Date().toISOString().slice(0, 10).replaceAll("-", "");
  const random = Math.floor(Math.random() * 2 ** 40).toString(16);
  return `${day}-${random.padStart(10, "0")}`;
}

/**
 * Lists the saved conversations, the latest first. With `root`, it lists only those of that workspace. One that cannot be
 * read is skipped, and `warnOfUnreadable` says so.
 */
export function* listStored(root?: string): Generator<Listed> {
  const listed = allIds().flatMap((id) => {
    const stats = attempt(() => statSync(storedAs(id).journal));
    return stats ? { ...storedAs(id), updated: stats.mtimeMs } : [];
  });
  for (const stored of listed.sort((a, b) => b.updated - a.updated)) {
    if (root === undefined || attempt(() => workspaceOf(stored)) === root) yield stored;
  }
}

/** Nobody can tell whose workspace such a conversation has, so it may be the latest one of this workspace. */
export function warnOfUnreadable(warn: Warn): void {
  const [first, ...others] = allIds().filter((id) => accessFault(id) !== undefined && accessFault(id) !== "ENOENT");
  if (!first) return;
  const more = others.length > 0 ? `, and so are ${others.length} more` : "";
  warn(`${storedAs(first).folder} cannot be read (${accessFault(first)}), so that conversation is skipped${more}.`);
}

function accessFault(id: string): string | undefined {
  try {
    accessSync(storedAs(id).journal, constants.R_OK);
    return undefined;
  } catch (error) {
    return codeOf(error);
  }
}

/** A workspace's conversations, the latest first, without the runs of `map`. */
export function* listResumable(root: string): Generator<Listed> {
  for (const stored of listStored(root)) if (headerOf(stored).map === undefined) yield stored;
}

/** The conversation with this id or, without one, the workspace's latest. */
export function chosenStored(id: string | undefined, root: string, warn: Warn): StoredSession {
  if (id !== undefined) return findStored(id);
  warnOfUnreadable(warn);
  for (const stored of listResumable(root)) return stored;
  throw new UsageError(
    `No conversation has been saved in ${root}. \`parallel-agent sessions --all\` lists those of other folders.`,
  );
}

/** Finds a conversation by its id, or by a part of the id that no other has. */
export function findStored(part: string): StoredSession {
  const ids = allIds().filter((id) => part !== "" && id.includes(part) && accessFault(id) !== "ENOENT");
  const [id] = ids.includes(part) ? [part] : ids.length === 1 ? ids : [];
  const fault = id && accessFault(id);
  if (id && fault) throw new UsageError(`${storedAs(id).journal} cannot be read (${fault}).`);
  if (id) return storedAs(id);
  const problem =
    ids.length === 0
      ? `No conversation has the id "${part}"`
      : `${ids.length} conversations have "${part}" in their id`;
  throw new UsageError(`${problem}. \`parallel-agent sessions --all\` lists them.`);
}

export const readTimeline = ({ journal }: StoredSession, options = { keepsText: true }): Timeline =>
  new Timeline(options).takeAll(new JournalReader(journal));

/** A conversation that cannot be read is listed all the same, with the reason. */
export function summaryOf(stored: Listed): SessionSummary {
  const known = { id: stored.id, updated: new Date(stored.updated).toISOString() };
  try {
    const reader = new JournalReader(stored.journal);
    const replies = new History();
    let turns = 0;
    let prompt: string | undefined;
    for (const entry of reader) {
      if (entry.type === "turn") turns++;
      else if (entry.type === "message") prompt ??= promptIn(entry.message);
      else if (entry.type === "reply" || entry.type === "task_record") replies.replay(entry);
    }
    const { root, map } = reader.header ?? {};
    const title = map === undefined ? prompt : `map --out ${map}`;
    const { calls, usage } = replies.totals;
    return { ...known, root, title: title && keepStart(title, 200), turns, calls, cost_usd: usage.cost_usd };
  } catch (error) {
    return { ...known, error: messageOf(error) };
  }
}

/** Opens a conversation for `write`, and closes it again, without making it the one that --continue finds. */
export async function amend<Open extends { close(): void }, T>(
  { journal }: StoredSession,
  open: () => Open,
  write: (opened: Open) => Promise<T>,
): Promise<T> {
  const { mtime } = statSync(journal);
  const opened = open();
  try {
    return await write(opened);
  } finally {
    opened.close();
    await utimes(journal, new Date(), mtime).catch(() => {});
  }
}

export const lockStored = ({ journal, id }: StoredSession): (() => void) => lock(journal, `Conversation ${id}`);

export function deleteStored(stored: StoredSession): void {
  const release = lockStored(stored);
  rmSync(stored.folder, { recursive: true });
  rmSync(stored.applyingMark, { force: true });
  release();
}

function allIds(): string[] {
  const entries = existsSync(conversationsFolder()) ? readdirSync(conversationsFolder(), { withFileTypes: true }) : [];
  return entries.flatMap((entry) => (entry.isDirectory() ? entry.name : []));
}

/**
 * Throws if the conversation belongs to another workspace. If that workspace is gone, it is taken to have moved here.
 */
export function claimFor(stored: StoredSession, root: string, nameOption: NameOption): void {
  if (headerOf(stored).map !== undefined)
    throw new UsageError(`${stored.id} is a run of map, not a conversation. To go on with it, run that map again.`);
  const own = workspaceOf(stored);
  if (typeof own !== "string" || own === root) return;
  if (existsSync(own))
    throw new UsageError(
      `Conversation ${stored.id} belongs to ${own}. Go there, or set ${nameOption("cwd")} to that folder.`,
    );
  writeFileSync(join(stored.folder, MOVED_TO), root, { mode: PRIVATE_FILE });
}

/** Where a path from a journal is today, given that its workspace is now at `root`. */
export function followMove(path: string, header: Header | undefined, root: string): string {
  const hasMoved = header && isWithin(header.root, path) && !isWithin(root, path);
  return hasMoved ? join(root, displayPath(header.root, path)) : path;
}

const MOVED_TO = "moved-to";

function workspaceOf(stored: StoredSession): unknown {
  const movedTo = join(stored.folder, MOVED_TO);
  return existsSync(movedTo) ? readFileSync(movedTo, "utf8") : headerOf(stored).root;
}

/** Reads only the first line, and does not validate it. */
export function headerOf({ journal }: StoredSession): Fields {
  for (const line of linesOf(journal)) {
    const text = line.toString().trim();
    if (text) return fieldsOf(tryParseJson(text));
  }
  return {};
}
