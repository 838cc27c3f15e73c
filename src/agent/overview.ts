import { execFile } from "node:child_process";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { programOutsideProject } from "../../tools/process/find-program.ts";
import { filtersOf, quietGit, recordsOf } from "../../tools/process/quiet-git.ts";
import { repositoryTop } from "../workspace/project.ts";

/** The first request waits no longer than this. What is not known by then is left out. */
const TIME_LIMIT_MS = 1000;
const MAX_NAMES_LENGTH = 400;
/** A file's or a branch's name is untrusted text, so only a short one that cannot hold a sentence is shown. */
const PLAIN_NAME = /^[\w.@+/-]{1,40}$/;

interface Sources {
  readonly root: string;
  /** Whether a rule keeps a path from the model. */
  readonly isDenied: (real: string) => boolean;
  /** Absent if the model has no shell. */
  readonly hasSandbox?: (signal: AbortSignal) => Promise<boolean>;
  /** Other work of the agent's start. It is done once the overview's programs are all running. */
  readonly meanwhile?: () => Promise<void>;
}

/** Describes the workspace for the system prompt, which saves the model a reply at the start of a coding task. */
export async function overviewOf(sources: Sources, timeLimitMs = TIME_LIMIT_MS): Promise<string> {
  const signal = AbortSignal.timeout(timeLimitMs);
  const late = new Promise<string>((resolve) => signal.addEventListener("abort", () => resolve("")));
  const sandbox = async (): Promise<string> => {
    if (!sources.hasSandbox) return "";
    return (await sources.hasSandbox(signal)) ? "Commands with access read run in a sandbox." : "There is no sandbox.";
  };
  // The probe of the sandbox takes the longest, so it starts first.
  const isolated = sandbox();
  const parts = [namesIn(sources), gitState(sources, signal), isolated];
  const known = await Promise.all(parts.map((part) => Promise.race([part.catch(() => ""), late])));
  return known.some(Boolean) ? `The workspace at the start: ${known.filter(Boolean).join(" ")}` : "";
}

async function namesIn({ root, isDenied }: Sources): Promise<string> {
  const entries = (await readdir(root, { withFileTypes: true })).filter(({ name }) => name !== ".git");
  if (entries.length === 0) return "It is empty.";
  const names = entries
    .filter(({ name }) => PLAIN_NAME.test(name))
    .map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name))
    // Names with a leading dot say the least, so they are the first to be left out.
    .sort((a, b) => Number(a.startsWith(".")) - Number(b.startsWith(".")) || (a < b ? -1 : 1));
  const shown: string[] = [];
  for (const name of names) {
    if (shown.join(" ").length + name.length >= MAX_NAMES_LENGTH) break;
    if (!isDenied(join(root, name.replace(/\/$/, "")))) shown.push(name);
  }
  const hidden = entries.length - shown.length;
  return `Its top level has ${[...shown, ...(hidden > 0 ? [`(${hidden} not shown)`] : [])].join(" ")}.`;
}

async function gitState({ root, meanwhile }: Sources, signal: AbortSignal): Promise<string> {
  if (!repositoryTop(root)) {
    await meanwhile?.();
    return "It is not in a git repository.";
  }
  // A submodule has filters of its own, which git would run to compare its files.
  const args = ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
  const options = { filters: await filtersOf(root), signal };
  const running = quietGit(root, [...args, "--untracked-files=all", "--ignore-submodules=all"], options);
  const [status] = await Promise.all([running, meanwhile?.()]);
  if (!status) return "";
  const records = recordsOf(status);
  const branch = records.find((record) => record.startsWith("# branch.head "))?.split(" ")[2] ?? "";
  const changed = records.filter((record) => !record.startsWith("#")).length;
  const where = PLAIN_NAME.test(branch) ? `is on the branch ${branch} and ` : "";
  return `Git ${where}has ${changed} changed or new ${changed === 1 ? "file" : "files"}.`;
}

/**
 * Whether the system lets a sandbox start. Opening the real one and testing it would take longer than all the rest of the
 * agent's start. If that fails later, commands ask the user, as they do without a sandbox.
 */
export async function canIsolate(root: string, signal: AbortSignal): Promise<boolean> {
  if (process.platform === "darwin") return true;
  const bwrap = programOutsideProject("bwrap", root);
  const args = ["--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"];
  return new Promise((resolve) =>
    bwrap ? execFile(bwrap, args, { env: {}, signal }, (error) => resolve(!error)) : resolve(false),
  );
}
