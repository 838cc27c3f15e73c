import type { Strategy } from "../contract/footprint.ts";
import type { PrefixBasis } from "../contract/journal.ts";
import type { Prefix } from "../contract/model.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { History } from "../loop/history.ts";
import { namesWorkspace, systemPrompt, today } from "../loop/system.ts";
import type { ModelChoices } from "../model/options.ts";
import { loadNotes } from "./project-notes.ts";
import type { ToolRegistry } from "./registry.ts";
import { serverInstructions } from "./server-instructions.ts";
import type { Settings } from "./settings.ts";

interface Parts {
  readonly settings: Settings;
  readonly choices: ModelChoices;
  readonly registry: ToolRegistry;
  readonly dispatcher: Dispatcher;
  readonly history: History;
}

/** The system prompt and the tools for a conversation's next request. */
export async function prefixFor(parts: Parts, signal: AbortSignal): Promise<{ prefix: Prefix; basis: PrefixBasis }> {
  const { settings, choices, registry, dispatcher, history } = parts;
  const { root, options, strategy } = settings;
  const wanted: PrefixBasis = {
    batching: batchingOf(choices, strategy),
    instructions: options.system ?? history.basis?.instructions ?? "",
    project: options.project === true && history.basis?.project !== false,
    ...(settings.permissions.readOnly && { readOnly: true }),
    date: history.basis?.date ?? today(),
  };
  const tools = await registry.definitions(signal);
  const fromServers = serverInstructions(registry.tools());
  // The stored prompt is kept while its basis holds. A new one could differ by an edited AGENTS.md, and any difference
  // loses the prompt cache and the model's earlier thinking.
  const isCurrent =
    JSON.stringify(wanted) === JSON.stringify(history.basis) &&
    namesWorkspace(history.prefix.system, root) &&
    history.prefix.system.includes(fromServers);
  const basis = isCurrent ? wanted : { ...wanted, date: today() };
  const whose = { user: options.config === true, project: basis.project };
  const system = isCurrent
    ? history.prefix.system
    : systemPrompt(basis, root, await loadNotes(dispatcher, whose, signal), fromServers);
  return { basis, prefix: { system, tools } };
}

export function batchingOf({ parallel }: ModelChoices, strategy: Strategy): PrefixBasis["batching"] {
  if (!parallel) return "off";
  return strategy === "parallel" ? "independent" : "ordered";
}
