// Shows our calls to hooks under the names that Claude Code gives its tools and their inputs.
import type { Hook } from "../config/hooks.ts";
import { type Result, textOf, toolLabel } from "../contract/call.ts";
import type { HookSubject } from "../contract/hooks.ts";
import { type Fields, fieldsOf, listOf } from "../contract/json.ts";
import { shellQuoted } from "../contract/text.ts";
import { matchesText, pathMatcher, spellingsOf } from "../policy/rule.ts";
import { identify } from "../workspace/identity.ts";

/** For each built-in tool that has a counterpart: its names there, and their name for each of our fields. */
interface Counterpart {
  readonly names: readonly string[];
  readonly fields: Readonly<Record<string, string>>;
}

const COUNTERPARTS: Readonly<Record<string, Counterpart>> = {
  shell: { names: ["Bash"], fields: { background: "run_in_background" } },
  read_file: { names: ["Read"], fields: { path: "file_path" } },
  write_file: { names: ["Write"], fields: { path: "file_path" } },
  edit_file: { names: ["Edit"], fields: { path: "file_path", old_text: "old_string", new_text: "new_string" } },
  search_files: { names: ["Grep"], fields: {} },
  delegate: { names: ["Task", "Agent"], fields: {} },
};
/** `search_files` without a pattern lists files. */
const GLOB: Counterpart = { names: ["Glob"], fields: { glob: "pattern" } };

function counterpartOf({ call, tool }: HookSubject): Counterpart {
  if (tool.server) return { names: [`mcp__${tool.name}`], fields: {} };
  const known = tool.origin === "built-in" && !tool.toolset ? COUNTERPARTS[tool.name] : undefined;
  if (known && tool.name === "search_files" && !fieldsOf(call.input).pattern) return GLOB;
  return known ?? { names: [], fields: {} };
}

/** Every name by which a matcher can choose the call. The first is the `tool_name` that the hook gets. */
export function namesOf(subject: HookSubject): string[] {
  const { toolset } = subject.call;
  return [...counterpartOf(subject).names, toolLabel(subject.call), ...(toolset ? [toolset] : [])];
}

/** What a hook is told about a call. */
export function callFields(subject: HookSubject, root: string): Fields {
  const { call, task } = subject;
  const ofTask = task && { agent_id: task.id, agent_type: "general-purpose" };
  return { tool_name: namesOf(subject)[0], tool_input: inputFor(subject, root), tool_use_id: call.id, ...ofTask };
}

/** The hook's `tool_input`. It has each field under both names. */
function inputFor(subject: HookSubject, root: string): Fields {
  const { names, fields } = counterpartOf(subject);
  const input = { ...fieldsOf(subject.call.input) };
  for (const [ours, theirs] of Object.entries(fields)) if (ours in input) input[theirs] = input[ours];
  // A guard has to see the file that would be touched, and not a symlink that leads to it.
  if ("path" in fields && typeof input.path === "string") input.file_path = identify(root, input.path).real;
  if (names[0] === "Glob") input.pattern ??= "**/*";
  if (names[0] === "Task") {
    const tasks = listOf(input.tasks).map(fieldsOf);
    input.description = tasks.map(({ title }) => title).join(", ");
    input.prompt = tasks.map(({ prompt }) => prompt).join("\n\n");
  }
  if (names[0] !== "Bash") return input;
  const { each, command, timeout_s: seconds, ...rest } = input;
  const [value] = listOf(each);
  return {
    ...rest,
    command: typeof value === "string" ? withValue(String(command), value) : command,
    ...(typeof seconds === "number" && { timeout: seconds * 1000 }),
  };
}

/** One run of an `each` as a command by itself, so that a guard sees `rm -rf /` and not `rm -rf "$1"`. */
function withValue(command: string, value: string): string {
  const isPlain = /^[\p{L}\p{N}_./:@=+,%~-]+$/u.test(value);
  const inline = (part: string): string => part.replace(/\$1|\$\{1\}/g, () => value);
  const filled = command.replace(/\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$1|\$\{1\}/gs, (part) => {
    if (/^"\$(1|\{1\})"$/.test(part)) return isPlain && !value.startsWith("~") ? value : shellQuoted(value);
    return isPlain && /^["$]/.test(part) ? inline(part) : part;
  });
  return /\$\{?[#!]?[1@*]/.test(filled) ? `set -- ${shellQuoted(value)}; ${filled}` : filled;
}

/** Turns a hook's `updatedInput` back into our tool's input. */
export function inputFrom(updated: Fields, subject: HookSubject, root: string): Fields {
  const { names, fields } = counterpartOf(subject);
  if (names.length === 0 || subject.tool.server) return updated;
  const shown = inputFor(subject, root);
  const { each: _, ...original } = fieldsOf(subject.call.input);
  // A script that was written for Claude Code returns only the fields that it knows, so the others stay as they were.
  const input: Fields = { ...original, ...shown, ...updated };
  for (const [ours, theirs] of Object.entries(fields)) {
    if (input[theirs] !== shown[theirs]) input[ours] = input[theirs];
    delete input[theirs];
  }
  if (typeof input.timeout === "number") input.timeout_s = Math.ceil(input.timeout / 1000);
  const known = fieldsOf(subject.tool.inputSchema.properties);
  return Object.fromEntries(Object.entries(input).filter(([key]) => key in known));
}

/** The hook's `tool_response`. A command's stdout and stderr are one text here. */
export function responseFor(subject: HookSubject, result: Result, root: string): unknown {
  if (subject.tool.server) return result.content;
  const [name] = namesOf(subject);
  const text = textOf(result);
  if (name === "Bash") return { stdout: text, stderr: "", interrupted: false };
  const { file_path: filePath } = inputFor(subject, root);
  if (name === "Read") return { type: "text", file: { filePath, content: text } };
  return { filePath, success: true, content: text };
}

/** The text in a hook's `updatedToolOutput`, which has the shape of the `tool_response`. */
export function textIn(updated: unknown): string {
  if (Array.isArray(updated)) return updated.map(textIn).join("\n");
  const { stdout, stderr, file, content, text } = fieldsOf(updated);
  if (typeof stdout === "string") return [stdout, stderr].filter(Boolean).join("\n");
  const inner = file ?? content ?? text;
  if (inner !== undefined) return textIn(inner);
  return typeof updated === "string" ? updated : JSON.stringify(updated);
}

/** Whether a hook's `if`, such as `Bash(git *)` or `Edit(*.ts)`, chooses the call. In doubt, the hook runs. */
export function meetsCondition(hook: Hook, subject: HookSubject, root: string): boolean {
  const [, tool, pattern] = /^\s*([^\s(]+)(?:\((.+)\))?\s*$/s.exec(hook.if ?? "") ?? [];
  if (tool === undefined) return true;
  const names = namesOf(subject);
  // In Claude Code's rules, `Edit` stands for every tool that changes a file, and a server's name for all its tools.
  const aliases = [...names, ...(names[0] === "Write" ? ["Edit"] : [])];
  if (!aliases.some((name) => matchesText(tool, name) || name.startsWith(`${tool}__`))) return false;
  if (pattern === undefined) return true;
  const { command, file_path: path } = inputFor(subject, root);
  if (names[0] === "Bash") {
    const texts = [String(command), ...(subject.declaration.target?.deny ?? [])];
    const patterns = [...spellingsOf(pattern), pattern.replace(/[ :]\*$/, ""), pattern.replace(/:\*$/, " *")];
    return /[$`]/.test(String(command)) || texts.some((text) => patterns.some((it) => matchesText(it, text)));
  }
  if (typeof path !== "string") return true;
  // There, `//` begins an absolute path, `/` one from the project, and a bare name matches at any depth.
  const glob = pattern.includes("/") ? pattern.replace(/^\//, "") : `**/${pattern}`;
  return pathMatcher(hook.root, glob, { loosely: true })(path);
}
