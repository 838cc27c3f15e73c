// Reads hooks in Claude Code's shape, from our config and from a project's .claude/settings.json.
import { existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { attempt, messageOf } from "../contract/errors.ts";
import { fieldsOf, isRecord } from "../contract/json.ts";
import { CLAUDE_SETTINGS } from "../workspace/folders.ts";
import { codeOfHook } from "./code-files.ts";
import { type CodeFile, joinHooks, type Resolved } from "./config.ts";
import { keyOf, parseWithFaults } from "./faults.ts";
import { didYouMean } from "./near-miss.ts";
import { readConfigText, readYaml, valueIn, type YamlFile } from "./yaml.ts";

const EVENTS = ["PreToolUse", "PostToolUse", "UserPromptSubmit", "SessionStart", "Stop"] as const;
export type HookEvent = (typeof EVENTS)[number];

/** Node's timers overflow at about 25 days, and people who think in milliseconds write large numbers. */
const MAX_TIMEOUT_S = 86_400;

const handlerSchema = z.object({
  type: z.literal("command").optional(),
  command: z.string().trim().min(1, "must not be empty."),
  args: z.array(z.string()).optional().describe("With this, command is a program and no shell is used"),
  timeout: z.coerce.number("expected seconds.").positive("must be above 0.").nullish().describe("In seconds"),
  if: z.string().optional().describe("Runs only for calls that match this rule, such as Bash(git *)"),
  async: z.boolean().optional().describe("Nothing waits for the hook, and its answer is ignored"),
  onFailure: z.enum(["continue", "block"]).optional().describe("What a crash or a timeout does"),
});

const matcher = z
  .string()
  .refine((text) => attempt(() => matcherOf(text)), "this is not a valid regular expression.")
  .nullish();
const groupOf = <Handler extends z.ZodType>(handler: Handler) => z.object({ matcher, hooks: z.array(handler) });

/** For an editor's completion. The agent checks each hook by itself, so that a bad one costs only a warning. */
export const hooksSchema = z.partialRecord(z.enum(EVENTS), z.array(groupOf(handlerSchema)));

export interface Hook extends Resolved<z.output<typeof handlerSchema>> {
  readonly event: HookEvent;
  readonly matcher: string;
  /** The file and the line where it is written. */
  readonly place: string;
  /** What a hook of the user's own runs from the workspace, whichever that is. Any checkout can supply that code. */
  readonly supplied?: { readonly files: readonly CodeFile[]; readonly launcher?: string };
  /** The workspace's trust covers what is `supplied`. */
  readonly isTrusted?: boolean;
  readonly env?: Readonly<Record<string, string>>;
}

/** A list of names matches exactly those, and anything else is a regular expression. It throws if that is invalid. */
export function matcherOf(text: string): (name: string) => boolean {
  if (/^\s*\*?\s*$/.test(text)) return () => true;
  const names = text.split(/[|,]/).map((name) => name.trim());
  if (/^[\w\s,|-]+$/.test(text)) return (name) => names.includes(name);
  const pattern = new RegExp(text);
  return (name) => pattern.test(name);
}

export interface HookList {
  readonly hooks: Hook[];
  /** A warning about each hook that is malformed. */
  readonly hookFaults: string[];
  /** A sentence for each file on what it has that we do not use. */
  readonly unused: string[];
}

/** The hooks under the key `hooks` of a file. `otherKeys` are named among the things that are not used. */
export function hooksIn(file: YamlFile, origin: Pick<Hook, "owner" | "root">, otherKeys: string[] = []): HookList {
  const [hooks, faults, unused]: [Hook[], string[], string[]] = [[], [], [...otherKeys]];
  const fault = (path: PropertyKey[], text: string): void =>
    void faults.push(`${file.placeOf(path)}: ${keyOf(path)}: ${text}`);
  const check = <T>(schema: z.ZodType<T>, value: unknown, at: PropertyKey[]): T | undefined => {
    const parsed = parseWithFaults(schema, value);
    for (const { path, text } of parsed.faults) fault([...at, ...path], `${text} This hook is left out.`);
    return parsed.data;
  };
  const addHook = (event: HookEvent, matcher: string, entry: unknown, path: PropertyKey[]): void => {
    const { shell, ...fields } = fieldsOf(entry);
    const kind = shell === "powershell" ? shell : fields.type;
    if (typeof kind === "string" && /^(prompt|agent|http|mcp_tool|powershell)$/.test(kind))
      return void unused.push(`the ${kind} hook for ${event}`);
    const handler = check(handlerSchema, entry, path);
    if (!handler) return;
    if (handler.if !== undefined && !event.endsWith("ToolUse"))
      return void unused.push(`the ${event} hook with an if, which only a call can meet`);
    for (const key of Object.keys(fields)) if (!(key in handlerSchema.shape)) unused.push(`a hook's ${key}`);
    if (fields.asyncRewake === true) handler.async = true;
    handler.timeout &&= Math.min(handler.timeout, MAX_TIMEOUT_S);
    hooks.push({ ...handler, ...origin, event, matcher, place: file.placeOf(path), ...codeOfHook(handler, origin) });
  };

  const events = check(z.record(z.string(), z.unknown()).nullish(), fieldsOf(valueIn(file)).hooks, ["hooks"]);
  for (const [name, groups] of Object.entries(events ?? {})) {
    const event = EVENTS.find((it) => it === name);
    if (!event) {
      // Claude Code has more events, some of which begin like ours.
      const isTheirs = EVENTS.some((it) => name.startsWith(it)) || /^(SessionEnd|Setup)$/.test(name);
      const guess = isTheirs ? "" : didYouMean(name, EVENTS);
      if (guess) fault(["hooks", name], `unknown event.${guess}`);
      else unused.push(`${name} hooks`);
      continue;
    }
    for (const [index, given] of (check(z.array(z.unknown()).nullable(), groups, ["hooks", name]) ?? []).entries()) {
      const group = check(groupOf(z.unknown()), given, ["hooks", name, index]);
      for (const [number, entry] of group?.hooks.entries() ?? [])
        addHook(event, group?.matcher ?? "", entry, ["hooks", name, index, "hooks", number]);
    }
  }
  const sentence = `Not used from ${file.name}: ${[...new Set(unused)].join(", ")}.`;
  return { hooks, hookFaults: faults, unused: unused.length > 0 ? [sentence] : [] };
}

/** The hooks of a project folder's Claude Code settings. Messages call that folder `shownRoot`. */
export function settingsHooks(root: string, shownRoot: string): HookList {
  const lists: Partial<HookList>[] = [];
  let isDisabled = false;
  for (const name of CLAUDE_SETTINGS.filter((it) => existsSync(join(root, it)))) {
    try {
      const file = readYaml(readConfigText(join(root, name)), join(shownRoot, name));
      const settings = valueIn(file);
      if (!isRecord(settings)) throw new Error(`${file.name}:1: expected keys and values.`);
      const { hooks: _, $schema: __, disableAllHooks, ...others } = settings;
      if (typeof disableAllHooks === "boolean") isDisabled = disableAllHooks;
      lists.push(hooksIn(file, { owner: "project", root }, Object.keys(others)));
    } catch (error) {
      lists.push({ hookFaults: [`${messageOf(error).split("\n", 1)[0]} Its hooks are left out.`] });
    }
  }
  return { ...joinHooks(...lists), ...(isDisabled && { hooks: [] }) };
}
