import type { RunTasks } from "../../tools/built-in/delegate.ts";
import { callCapacity } from "../../tools/process/pipes.ts";
import { type AgentEvent, type Emit, type Listener, now, warnVia } from "../contract/event.ts";
import type { Approver } from "../contract/gate.ts";
import type { Model } from "../contract/model.ts";
import { type Dispatcher, newDispatcher } from "../dispatch/dispatcher.ts";
import { Activity } from "../dispatch/other-conversations.ts";
import type { Hooks } from "../hooks/hooks.ts";
import type { History } from "../loop/history.ts";
import type { ConversationSetup } from "../loop/turn.ts";
import { createClient, type Endpoint, endpointOf } from "../model/client.ts";
import { factsOf, type ModelChoices, requestOptions } from "../model/models.ts";
import { streamingModel } from "../model/streaming.ts";
import { Policy } from "../policy/policy.ts";
import { runProgram } from "../program/program.ts";
import { Slots } from "../schedule/slots.ts";
import type { Session } from "../session/session.ts";
import { displayPath } from "../workspace/identity.ts";
import { outputPaths } from "../workspace/outputs.ts";
import { Instructions } from "./instructions.ts";
import { prefixFor } from "./prefix.ts";
import { openRegistry, type ToolRegistry } from "./registry.ts";
import type { Settings } from "./settings.ts";
import type { OutputSchema } from "./structured-output.ts";

/** What all the conversations of one agent share. */
export interface Runtime {
  readonly settings: Settings;
  /** The model and how it is asked. The user may change these between turns. */
  readonly choices: () => ModelChoices;
  readonly approver: () => Approver | undefined;
  readonly emit: Emit;
  readonly endpoint: Endpoint;
  readonly model: Model;
  readonly registry: ToolRegistry;
  readonly instructions: Instructions;
  /** Absent if the user has none. */
  readonly hooks?: Hooks;
  readonly outputSchema?: OutputSchema;
  readonly activity: Activity;
  readonly slots: Slots;
}

export async function openRuntime(
  parts: Pick<Runtime, "settings" | "choices" | "approver" | "emit">,
  runTasks: RunTasks,
): Promise<Runtime> {
  const { settings, choices, emit } = parts;
  const { options, config, provider, baseUrl, concurrency, nameOption } = settings;
  const client = options.client ?? createClient({ provider, baseUrl, apiKey: options.apiKey });
  const endpoint = endpointOf(client, { provider, prices: config.prices, nameOption });
  const registry = await openRegistry(settings, warnVia(emit), () => choices().parallel, runTasks);
  const outputSchema =
    options.schema && (await import("./structured-output.ts")).outputSchemaFor(options.schema, registry, options);
  return {
    ...parts,
    hooks: await hooksOf(settings, emit),
    endpoint,
    model: streamingModel(endpoint),
    registry,
    instructions: new Instructions(),
    outputSchema,
    activity: new Activity(),
    slots: new Slots(() => (choices().parallel ? Math.min(concurrency, callCapacity()) : 1)),
  };
}

async function hooksOf({ root, options, config: { hooks = [] } }: Settings, emit: Emit): Promise<Hooks | undefined> {
  if (options.exactTools || hooks.length === 0) return undefined;
  const unseen = options.web && hooks.find(({ matcher }) => /web_?(fetch|search)/i.test(matcher));
  if (unseen) warnVia(emit)(`The hook at ${unseen.place} cannot see the web tools, because they run on the server.`);
  return new (await import("../hooks/hooks.ts")).Hooks(hooks, root);
}

/** Each session gets a policy of its own, so that "always allow" ends with the session. `onChange` is called when its mode or rules change. */
export function dispatcherFor(runtime: Runtime, { journal, outputFolder }: Session, onChange?: () => void): Dispatcher {
  const { settings, registry, activity, slots, approver, emit } = runtime;
  const { root, strategy, permissions, config, skills } = settings;
  const hookFiles = config.hooks?.flatMap(({ files }) => files.map(({ real }) => real)) ?? [];
  const [toolFiles, skillFolders] = [[...registry.files, ...hookFiles], skills.flatMap(({ folders }) => folders)];
  const policy = new Policy({ root, outputFolder, toolFiles, skillFolders }, permissions, {
    onChange,
    warn: warnVia(emit),
  });
  const outputPath = outputPaths(outputFolder);
  const { tools } = registry;
  const shared = { root, strategy, tools, activity, slots, approver, emit, runProgram };
  return newDispatcher({ ...shared, policy, journal, outputPath });
}

/** The usual setup of a conversation. A caller may replace parts of it, such as the model port. */
export function setupFor(runtime: Runtime, dispatcher: Dispatcher, history: History): ConversationSetup {
  const { settings, choices, model, outputSchema } = runtime;
  return {
    history,
    dispatcher,
    model,
    options: (isFirst) => requestOptions({ ...choices(), format: outputSchema?.format }, isFirst),
    prefix: (signal) => prefixFor(runtime, dispatcher, history, signal),
    contextWindow: () => contextWindowOf(runtime),
    changedFiles: () => {
      const own = dispatcher.known.written.map((path) => displayPath(settings.root, path));
      return [...new Set([...own, ...history.changedByTasks])];
    },
    maxTurns: settings.options.maxTurns,
    answerRule: outputSchema && {
      check: outputSchema.check,
      onRepair: (mismatch) =>
        dispatcher.emit({ type: "notice", level: "info", text: `${mismatch} Asking for a repair.` }),
    },
    nameOption: settings.nameOption,
  };
}

/** A server that has refused a request as too long may have stated a smaller window than we assumed. */
export function contextWindowOf({ settings, endpoint, choices }: Runtime): number {
  const { model } = choices();
  const assumed = settings.config.context_window ?? factsOf(model).contextWindow;
  return Math.min(assumed, endpoint.limits.of(model).contextWindow ?? Infinity);
}

/** Hands events to listeners. Notices from start-up are held for the first one. */
export class EventBus {
  readonly #listeners = new Set<Listener>();
  #held: Extract<AgentEvent, { type: "notice" }>[] | undefined = [];

  readonly emit = (event: AgentEvent): void => {
    if (event.type === "notice") this.#held?.push(event);
    const at = now();
    for (const listener of this.#listeners) listener(event, at);
  };

  /** The texts of the notices that no listener has taken yet. */
  get heldNotices(): string[] {
    return this.#held?.map(({ text }) => text) ?? [];
  }

  subscribe(listener: Listener): () => void {
    for (const event of this.#held ?? []) listener(event, now());
    this.#held = undefined;
    return this.watch(listener);
  }

  /** For a listener that shows nothing to the user, and so must not take the held notices. */
  watch(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}
