import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import type { AgentCore } from "../../agent/agent.ts";
import { loadNotes } from "../../agent/project-notes.ts";
import { displayPath, isWithin } from "../../workspace/identity.ts";

const MAX_NAMES = 6;

/** One line that names the instructions and the project files in use, or undefined if there are none. */
export async function loadedLine({ dispatcher, runtime, session }: AgentCore): Promise<string | undefined> {
  const { options, config } = runtime.settings;
  // A resumed conversation keeps the instructions that it began with.
  const isNew = session.history.messages.length === 0;
  const whose = { user: isNew, project: isNew && options.project === true };
  // Questions and warnings are left to the first request, which reads the files again.
  const silent = { ...dispatcher, approver: () => undefined, emit() {} };
  const notes = await loadNotes(silent, whose, new AbortController().signal);
  const names = [...(config.projectFiles ?? []), ...notes.map(({ path }) => withTilde(path))];
  const more = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return names.length > 0 ? `Loaded ${names.slice(0, MAX_NAMES).join(", ")}${more}.` : undefined;
}

const withTilde = (path: string): string =>
  isAbsolute(path) && isWithin(homedir(), path) ? `~/${displayPath(homedir(), path)}` : path;
