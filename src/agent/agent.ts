import { existsSync } from "node:fs";
import type { Agent, PromptOrigin } from "../contract/agent.ts";
import { UsageError } from "../contract/errors.ts";
import { type Emit, type TurnOutcome, warnVia } from "../contract/event.ts";
import { addUsage, formatCost, NO_USAGE } from "../contract/usage.ts";
import type { HookSession } from "../hooks/hooks.ts";
import type { UserInput } from "../loop/turn.ts";
import type { ModelChoices } from "../model/models.ts";
import { settleInterruptedCommands } from "../session/interrupted-commands.ts";
import { promptsOf, rewind } from "../session/rewind.ts";
import { newSession, resumeSession, type Session, unsavedSession } from "../session/session.ts";
import { chosenStored, claimFor, deleteStored, findStored, type StoredSession } from "../session/store.ts";
import type { PastPrompt } from "../session/timeline.ts";
import { typedInput } from "./attachments.ts";
import { type MainConversation, openMain, saveConsent } from "./main-conversation.ts";
import type { AgentOptions } from "./options.ts";
import { contextWindowOf, EventBus, openRuntime, type Runtime } from "./runtime.ts";
import { checkModel, loadSettings, type Settings, warnOfUnused } from "./settings.ts";
import { skillNamed } from "./skills.ts";

/** An agent, with the parts of its main conversation. `clear` and `resume` replace those. */
export interface AgentCore extends Agent, MainConversation {
  readonly runtime: Runtime;
  readonly events: EventBus;
  send(text: string, data?: string, origin?: PromptOrigin, images?: UserInput["images"]): Promise<TurnOutcome>;
  /** Changes how later requests are made. It throws if the new model cannot do what the options ask for. */
  choose(changes: Partial<Pick<ModelChoices, "model" | "parallel" | "effort" | "fast">>): void;
  compact(): Promise<boolean>;
  /** The prompts that `rewind` can go back to, the oldest first. There are none if the conversation is not saved. */
  prompts(): PastPrompt[];
  /**
   * Takes the history back to just before the prompt of this turn, and stops the jobs that were started since. Call it
   * between turns, once `undo` has reverted the files.
   */
  rewind(turn: number): Promise<{ stoppedJobs: number[] }>;
  /** Moves on to a new conversation, in the same mode. The old one stays saved, and its jobs are stopped. */
  clear(source?: HookSession["source"]): void;
  /** Like `clear`, but moves on to a saved conversation. If that cannot be opened, it throws and nothing changes. */
  resume(id: string): void;
}

/** Assembles an agent. Every command that reaches a model starts here, and so does the library. */
export async function createAgent(options: AgentOptions): Promise<AgentCore> {
  const events = new EventBus();
  if (options.onEvent) events.subscribe(options.onEvent);
  const warn = warnVia(events.emit);
  let session: Session | undefined;
  try {
    const settings = await loadSettings(options, warn);
    warnOfUnused(settings, warn);
    await settleInterruptedCommands(settings.root, warn);
    const resumes = options.resume !== undefined || options.continue;
    const stored = resumes ? chosenStored(options.resume, settings.root, warn) : undefined;
    session = openSession(settings, events.emit, stored);
    return await assemble(settings, events, session);
  } catch (error) {
    session?.close();
    // A warning that nobody has seen, such as one about an untrusted config, is often the cause.
    if (error instanceof UsageError) error.message = [error.message, ...events.heldNotices].join("\n");
    throw error;
  }
}

async function assemble(settings: Settings, events: EventBus, first: Session): Promise<AgentCore> {
  const { root, options, skills } = settings;
  let { approver } = options;
  let choices = { ...settings.choices, model: modelToKeep(settings, first) ?? settings.choices.model };
  checkModel(settings, choices);
  const runtime = await openRuntime(
    { settings, emit: events.emit, choices: () => choices, approver: () => approver },
    (tasks, context) => agent.runTasks(tasks, context),
  );
  const instruction = runtime.outputSchema?.instruction;
  const overBudget = watchBudget(settings, events);
  /** Resolves when the jobs of the conversations that the agent has left are gone. */
  let earlierJobsStopped: Promise<unknown> = Promise.resolve();
  let closed: Promise<void> | undefined;

  const inputOf = (text: string, origin?: PromptOrigin): UserInput =>
    origin === "typed" ? typedInput(text, agent, skills) : { text };

  function moveTo(session: Session, source: HookSession["source"]): void {
    earlierJobsStopped = Promise.all([earlierJobsStopped, agent.jobs.stopAll()]);
    agent.session.close();
    Object.assign(agent, openMain(runtime, session, source, overBudget));
  }

  async function close(): Promise<void> {
    agent.interrupt();
    agent.interrupt();
    await agent.conversation.idle;
    const closing = [runtime.registry, runtime.hooks, options.tracer];
    await Promise.all([earlierJobsStopped, agent.jobs.stopAll(), ...closing.map((it) => it?.close())]);
    await (await import("../../tools/process/groups.ts")).endGroupsOf(runtime.activity);
    agent.session.close();
  }

  let main: MainConversation;
  try {
    main = openMain(runtime, first, first.history.messages.length > 0 ? "resume" : "startup", overBudget);
  } catch (error) {
    await runtime.registry.close();
    throw error;
  }

  const agent: AgentCore = {
    ...main,
    runtime,
    events,
    subscribe: (listener) => events.subscribe(listener),
    setApprover(next) {
      approver = next;
    },
    setMode: (mode) => agent.dispatcher.policy.setMode(mode),
    allowReading: (file) => agent.dispatcher.policy.allowReading(file),
    queue: (text, origin) => agent.conversation.queue(inputOf(text, origin)),
    unqueue: () => agent.conversation.unqueue(),
    giveWay: () => agent.conversation.giveWay(),
    compact: () => agent.conversation.compact(),
    runCommand: (command, onProgress) => agent.ownCommands.run(command, onProgress, agent.dispatcher),
    replay: () => agent.session.replay ?? { omitted: 0, steps: [] },
    isPromptCommand: (name) => skillNamed(skills, name) !== undefined,
    promptCommands: () =>
      skills
        .filter(({ forUser }) => forUser)
        .map(({ name, argumentHint, description }) => ({ name, argument: argumentHint, description })),
    prompts() {
      const prompts = promptsOf(agent.session);
      return instruction ? prompts.map((it) => ({ ...it, text: it.text.replace(`\n\n${instruction}`, "") })) : prompts;
    },

    status() {
      const { model, effort, fast, parallel } = choices;
      const { id, history } = agent.session;
      const { mode, nextMode } = agent.dispatcher.policy;
      return {
        ...{ id, root, model, effort, fast, parallel, mode, nextMode },
        approvesAll: settings.permissions.yes === true,
        strategy: settings.strategy,
        contextWindow: contextWindowOf(runtime),
        totals: history.totals,
        pastCalls: history.pastCalls,
        runningJobs: agent.jobs.running.length,
      };
    },

    choose(changes) {
      checkModel(settings, { ...choices, ...changes });
      choices = { ...choices, ...changes };
    },

    async send(text, data, origin, images) {
      const { stored, history } = agent.session;
      const isNew = history.messages.length === 0;
      saveConsent(settings, agent.dispatcher.policy, history);
      const parts = instruction ? [`${text}\n\n${instruction}`] : undefined;
      const outcome = await agent.conversation.send({ ...inputOf(text, origin), parts, data, images });
      // A first turn that failed before any request, for want of a key say, is not kept. It would otherwise become the
      // latest conversation, and hide the one that the user means to continue.
      const wasRefused = outcome.stopReason === "hook" || (outcome.status === "failed" && outcome.fault === "usage");
      const sentNothing = wasRefused && history.totals.contextTokens === 0;
      if (isNew && sentNothing && stored && existsSync(stored.journal)) {
        agent.clear("startup");
        deleteStored(stored);
      }
      return outcome;
    },

    interrupt() {
      agent.conversation.interrupt();
      agent.ownCommands.stop();
    },

    async rewind(turn) {
      const { lastJob } = await rewind(agent.session, turn, root);
      agent.dispatcher.known.reload();
      const later = agent.jobs.running.filter(({ id }) => id > lastJob);
      await Promise.all(later.map(({ process }) => process.stop()));
      return { stoppedJobs: later.map(({ id }) => id) };
    },

    clear(source = "clear") {
      const { mode } = agent.dispatcher.policy;
      moveTo(openSession(settings, events.emit), source);
      agent.setMode(mode);
    },

    resume(id) {
      const stored = findStored(id);
      if (stored.id === agent.session.id) return;
      const session = openSession(settings, events.emit, stored);
      try {
        // The effort and the speed were chosen for the current model, and another model may refuse them.
        const model = modelToKeep(settings, session);
        if (model && model !== choices.model) agent.choose({ model, effort: settings.choices.effort, fast: false });
      } catch (error) {
        session.close();
        throw error;
      }
      moveTo(session, "resume");
    },

    close() {
      closed ??= close();
      return closed;
    },
  };
  if (options.tracer) events.watch(options.tracer.listener(() => agent.session.id));
  return agent;
}

/** Opens the saved conversation if one is given, and otherwise a new one. */
function openSession({ root, options, nameOption }: Settings, emit: Emit, stored?: StoredSession): Session {
  if (!stored) return options.save ? newSession(root, emit) : unsavedSession(options.outputFolder);
  claimFor(stored, root, nameOption);
  return resumeSession(stored, root, emit);
}

/** A resumed conversation keeps its model, unless the user has named another for this run. */
function modelToKeep({ options }: Settings, { history }: Session): string | undefined {
  return options.model || process.env.ANTHROPIC_MODEL ? undefined : history.model;
}

/** Adds up what the agent spends. The function that it returns gives the reason once no more may be spent. */
function watchBudget({ options: { maxCost }, nameOption }: Settings, events: EventBus): () => string | undefined {
  let spent = NO_USAGE;
  events.watch((event) => {
    if (event.type === "spent") spent = addUsage(spent, event.usage);
  });
  return () => {
    if (maxCost === undefined || (spent.cost_usd !== null && spent.cost_usd < maxCost)) return undefined;
    return `Stopped at ${nameOption("maxCost")} ${maxCost}, having spent ${formatCost(spent.cost_usd)}.`;
  };
}
