import type { ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import { webTools } from "../../tools/web.ts";
import { UsageError } from "../contract/errors.ts";
import type { Emit } from "../contract/event.ts";
import { RESERVED_NAMES, type Tool } from "../contract/tool.ts";
import { isForced } from "../model/options.ts";
import { rulesOf } from "../policy/permissions.ts";
import { matchesText, parseRule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";
import { openToolbox } from "./toolbox.ts";
import { openToolsets } from "./toolsets.ts";

/** The tools that the model is offered, of every kind. */
export interface Offer {
  /** Those that run here. */
  tools(): readonly Tool[];
  /** What the request says of them, once the servers have had their time to start. */
  definitions(signal: AbortSignal): Promise<ToolUnion[]>;
  readonly files: readonly string[];
  close(): Promise<void>;
}

export async function openOffer(settings: Settings, emit: Emit): Promise<Offer> {
  const { flags, config, permissions } = settings;
  const rules = [...rulesOf(permissions, "allow"), ...rulesOf(permissions, "deny")].map(parseRule);
  const toolsets = await openToolsets(settings);
  const toolbox = await openToolbox(settings, emit);
  const isDenied = (name: string): boolean =>
    rulesOf(permissions, "deny").some((rule) => matchesText(parseRule(rule).tool, name));
  // The server runs these without asking us, so the only way to deny one is not to offer it.
  const web = flags.web ? webTools(config.web).filter(({ name }) => !isDenied(name)) : [];
  const members = toolsets.flatMap(({ tools }) => tools);

  let known: { all: readonly Tool[]; offered: readonly Tool[] } | undefined;
  const tools = (): readonly Tool[] => {
    const all = toolbox.tools();
    const isWanted = ({ name }: Tool): boolean =>
      name === "batch_tool" || (flags.tools?.some((it) => matchesText(it, name)) ?? true);
    if (known?.all !== all) known = { all, offered: [...all.filter(isWanted), ...members] };
    return known.offered;
  };

  // A misspelt name would otherwise deny nothing, in silence. A server's tools are not known yet.
  const names = [...toolbox.tools().map(({ name }) => name), ...RESERVED_NAMES];
  const projectDeny = config.projectRules?.flatMap(({ deny = [], hasLapsed }) => (hasLapsed ? [] : deny));
  const typed = [
    ...(flags.tools ?? []),
    ...rules
      .filter(({ text }) => [flags.allow, flags.deny, config.deny, projectDeny].some((it) => it?.includes(text)))
      .map(({ tool }) => tool),
  ];
  const unknown = typed.find(
    (it) => !/__|^(browser|computer)\./.test(it) && !names.some((name) => matchesText(it, name)),
  );
  if (unknown) {
    await toolbox.close();
    throw new UsageError(`There is no tool named ${unknown}. \`parallel-agent tools list\` shows them all.`);
  }

  return {
    tools,
    files: toolbox.files,
    async definitions(signal) {
      await toolbox.ready(signal);
      const own = tools().flatMap((tool) => (tool.toolset ? [] : definitionOf(tool)));
      const all = [...own, ...web, ...toolsets.map(({ definition }) => definition)];
      const choice = flags.toolChoice;
      if (isForced(choice) && !all.some((tool) => choice === "any" || ("name" in tool && tool.name === choice))) {
        throw new UsageError(`--tool-choice ${choice} matches no tool on offer. Use auto, any, none or a tool's name.`);
      }
      return all;
    },
    async close() {
      await Promise.allSettled([toolbox, ...toolsets].map((it) => it.close()));
    },
  };
}

export function definitionOf({ name, description, scheduling, inputSchema, strict }: Tool): ToolUnion {
  const told = scheduling ? `${description.trimEnd()}\n${scheduling}` : description;
  return { name, description: told, input_schema: inputSchema, ...(strict && { strict }) };
}
