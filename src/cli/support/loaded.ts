import type { AgentCore } from "../../agent/agent.ts";
import { ownersOf } from "../../agent/settings.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { withTilde } from "../../workspace/identity.ts";

const MAX_NAMES = 6;

/** One line that names the instructions, project files and skills in use, or undefined if there are none. */
export async function loadedLine({ dispatcher, runtime, session }: AgentCore): Promise<string | undefined> {
  const { options, config, skills } = runtime.settings;
  // A resumed conversation keeps the instructions that it began with.
  const isNew = session.history.messages.length === 0;
  const notes = isNew ? await runtime.instructions.preload(dispatcher, ownersOf(options)) : [];
  const files = [...(config.projectFiles ?? []), ...notes.map(({ path }) => withTilde(path))];
  const more = files.length > MAX_NAMES ? ` and ${files.length - MAX_NAMES} more` : "";
  const counts = ["skill", "command"].map((kind) => {
    const count = skills.filter((it) => it.kind === kind).length;
    return count > 0 ? formatCount(count, kind) : "";
  });
  const parts = [files.slice(0, MAX_NAMES).join(", ") + more, ...counts].filter(Boolean);
  return parts.length > 0 ? `Loaded ${parts.join(", ")}.` : undefined;
}
