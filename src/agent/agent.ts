import { existsSync } from "node:fs";
import type { RunTasks } from "../../tools/built-in/delegate.ts";
import type { Agent, AgentStatus, PromptOrigin, Replay } from "../contract/agent.ts";
import { attempt, UsageError } from "../contract/errors.ts";
import { type Listener, type TurnOutcome, warnVia } from "../contract/event.ts";
import type { Approver, Mode } from "../contract/gate.ts";
import type { HookCaller } from "../contract/hooks.ts";
import { addUsage, formatCost, NO_USAGE } from "../contract/usage.ts";
import { hookCaller } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { HookSession } from "../hooks/hooks.ts";
import { BackgroundJobs } from "../loop/background-jobs.ts";
import { Conversation } from "../loop/conversation.ts";
import type { UserInput } from "../loop/turn.ts";
import type { ModelChoices } from "../model/options.ts";
import { settleInterruptedCommands } from "../session/interrupted-commands.ts";
import { type PastPrompt, promptsOf, rewind } from "../session/rewind.ts";
import { changedPaths } from "../session/saved-changes.ts";
import { newSession, resumeSession, type Session, unsavedSession } from "../session/session.ts";
import { chosenStored, claimFor, deleteStored, findStored } from "../session/store.ts";
import { Attachments } from "./attachments.ts";
import { taskRunner } from "./delegation.ts";
import type { AgentOptions } from "./options.ts";
import { contextWindowOf, dispatcherFor, EventBus, openRuntime, type Runtime, setupFor } from "./runtime.ts";
import { checkModel, loadSettings, restoreConsent, type Settings, saveConsent, warnOfUnused } from "./settings.ts";
import { skillNamed } from "./skills.ts";

/** Assembles an agent. Every command that reaches a model starts here, and so does the library. */
export async function createAgent(options: AgentOptions): Promise<AgentCore> {
  const events = new EventBus();
  if (options.onEvent) events.subscribe(options.onEvent);
  try {
    return await assemble(options, events);
  } catch (error) {
    // A warning that nobody has seen, such as one about an untrusted config, is often the cause.
    if (error instanceof UsageError) error.message = [error.message, ...events.heldNotices].join("\n");
    throw error;
  }
}

async function assemble(options: AgentOptions, events: EventBus): Promise<AgentCore> {
  const settings = await loadSettings(options, warnVia(events.emit));
  warnOfUnused(settings, warnVia(events.emit));
  await settleInterruptedCommands(settings.root, warnVia(events.emit));
  const session = firstSession(settings, events);
  let runtime: Runtime | undefined;
  try {
    const current: Current = { choices: firstChoices(settings, session), approver: options.approver };
    runtime = await openRuntime(
      {
        settings,
        emit: events.emit,
        choices: () => current.choices,
        approver: () => current.approver,
      },
      async (tasks, context) => (await current.runTasks?.(tasks, context)) ?? [],
    );
    return new AgentCore(runtime, events, current, session);
  } catch (error) {
    session.close();
    await runtime?.registry.close();
    throw error;
  }
}

/** The parts of an agent that are replaced between turns. */
interface Current {
  choices: ModelChoices;
  approver?: Approver;
  /** Runs tasks for the main conversation. */
  runTasks?: RunTasks;
}

interface MainConversation {
  readonly session: Session;
  readonly dispatcher: Dispatcher;
  readonly jobs: BackgroundJobs;
  readonly attachments: Attachments;
  readonly conversation: Conversation;
}

/** An agent and its main conversation. */
export class AgentCore implements Agent {
  readonly runtime: Runtime;
  readonly events: EventBus;
  readonly #current: Current;
  #main: MainConversation;
  /** Resolves when the jobs of the conversations that the agent has left are gone. */
  #earlierJobsStopped: Promise<unknown> = Promise.resolve();
  #spent = NO_USAGE;
  #closed: Promise<void> | undefined;

  constructor(runtime: Runtime, events: EventBus, current: Current, session: Session) {
    this.runtime = runtime;
    this.events = events;
    this.#current = current;
    this.#main = this.#open(session, session.history.messages.length > 0 ? "resume" : "startup");
    events.watch((event) => {
      if (event.type === "spent") this.#spent = addUsage(this.#spent, event.usage);
    });
    const { tracer } = runtime.settings.options;
    if (tracer) events.watch(tracer.listener(() => this.session.id));
  }

  get session(): Session {
    return this.#main.session;
  }

  get dispatcher(): Dispatcher {
    return this.#main.dispatcher;
  }

  get jobs(): BackgroundJobs {
    return this.#main.jobs;
  }

  status(): AgentStatus {
    const { settings } = this.runtime;
    const { model, effort, fast, parallel } = this.#current.choices;
    const { id, history } = this.session;
    return {
      ...{ id, model, effort, fast, parallel },
      root: settings.root,
      mode: this.dispatcher.policy.mode,
      nextMode: this.dispatcher.policy.nextMode,
      approvesAll: settings.permissions.yes === true,
      strategy: settings.strategy,
      contextWindow: contextWindowOf(this.runtime, model),
      totals: history.totals,
      pastCalls: history.pastCalls,
      runningJobs: this.jobs.running.length,
    };
  }

  promptCommands(): ReturnType<Agent["promptCommands"]> {
    return this.runtime.settings.skills
      .filter(({ forUser }) => forUser)
      .map(({ name, argumentHint, description }) => ({ name, argument: argumentHint, description }));
  }

  isPromptCommand(name: string): boolean {
    return skillNamed(this.runtime.settings.skills, name) !== undefined;
  }

  subscribe(listener: Listener): () => void {
    return this.events.subscribe(listener);
  }

  setApprover(approver: Approver): void {
    this.#current.approver = approver;
  }

  setMode(mode: Mode): void {
    this.dispatcher.policy.setMode(mode);
  }

  allowReading(file: string): void {
    this.dispatcher.policy.allowReading(file);
  }

  /** Changes how later requests are made. It throws if the new model cannot do what the options ask for. */
  choose(changes: Partial<Pick<ModelChoices, "model" | "parallel" | "effort" | "fast">>): void {
    const choices = { ...this.#current.choices, ...changes };
    checkModel({ ...this.runtime.settings, choices }, choices.model);
    this.#current.choices = choices;
  }

  async send(text: string, data?: string, origin?: PromptOrigin, images?: UserInput["images"]): Promise<TurnOutcome> {
    const { stored, history } = this.session;
    const isNew = history.messages.length === 0;
    saveConsent(this.runtime.settings, this.dispatcher.policy, history);
    const instruction = this.runtime.outputSchema?.instruction;
    const outcome = await this.#main.conversation.send({
      ...this.#inputOf(text, origin),
      ...(instruction && { parts: [`${text}\n\n${instruction}`] }),
      data,
      images,
    });
    // A first turn that failed before any request, for want of a key say, is not kept. It would otherwise become the
    // latest conversation, and hide the one that the user means to continue.
    const wasRefused = outcome.stopReason === "hook" || (outcome.status === "failed" && outcome.fault === "usage");
    const sentNothing = wasRefused && history.totals.contextTokens === 0;
    if (isNew && sentNothing && stored && existsSync(stored.journal)) {
      this.clear("startup");
      deleteStored(stored);
    }
    return outcome;
  }

  queue(text: string, origin?: PromptOrigin): void {
    this.#main.conversation.queue(this.#inputOf(text, origin));
  }

  giveWay(): void {
    this.#main.conversation.giveWay();
  }

  runCommand(command: string, onProgress: (line: string) => void): Promise<string> {
    return this.#main.attachments.runCommand(command, onProgress);
  }

  unqueue(): string[] {
    return this.#main.conversation.unqueue();
  }

  interrupt(): void {
    this.#main.conversation.interrupt();
    this.#main.attachments.stopCommand();
  }

  compact(): Promise<boolean> {
    return this.#main.conversation.compact();
  }

  replay(): Replay {
    return this.session.replay ?? { omitted: 0, steps: [] };
  }

  /** The prompts that `rewind` can go back to, the oldest first. There are none if the conversation is not saved. */
  prompts(): PastPrompt[] {
    const instruction = `\n\n${this.runtime.outputSchema?.instruction}`;
    return promptsOf(this.session).map((prompt) => ({ ...prompt, text: prompt.text.replace(instruction, "") }));
  }

  /**
   * Takes the history back to just before the prompt of this turn, and stops the jobs that were started since. Call it
   * between turns, once `undo` has reverted the files.
   */
  async rewind(turn: number): Promise<{ stoppedJobs: number[] }> {
    const { lastJob } = await rewind(this.session, turn, this.runtime.settings.root);
    this.dispatcher.known.reload();
    const later = this.jobs.running.filter(({ id }) => id > lastJob);
    await Promise.all(later.map(({ process }) => process.stop()));
    this.events.emit({ type: "totals", totals: this.session.history.totals });
    return { stoppedJobs: later.map(({ id }) => id) };
  }

  /** Moves on to a new conversation, in the same mode. The old one stays saved, and its jobs are stopped. */
  clear(source: HookSession["source"] = "clear"): void {
    this.#stopJobs();
    this.session.close();
    const { mode } = this.dispatcher.policy;
    this.#main = this.#open(freshSession(this.runtime.settings, this.events), source);
    this.setMode(mode);
  }

  /** Like `clear`, but moves on to a saved conversation. If that cannot be opened, it throws and nothing changes. */
  resume(id: string): void {
    const { settings } = this.runtime;
    const stored = findStored(id);
    if (stored.id === this.session.id) return;
    claimFor(stored, settings.root, settings.nameOption);
    const session = resumeSession(stored, settings.root, this.events.emit);
    try {
      // The effort and the speed were chosen for the current model, and another model may refuse them.
      const model = modelToKeep(settings, session);
      if (model && model !== this.#current.choices.model)
        this.choose({ model, effort: settings.choices.effort, fast: false });
    } catch (error) {
      session.close();
      throw error;
    }
    this.#stopJobs();
    this.session.close();
    this.#main = this.#open(session, "resume");
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      this.interrupt();
      this.interrupt();
      await this.#main.conversation.idle;
      this.#stopJobs();
      await Promise.all([
        this.#earlierJobsStopped,
        this.runtime.registry.close(),
        this.runtime.hooks?.close(),
        this.runtime.settings.options.tracer?.close(),
      ]);
      await (await import("../../tools/process/groups.ts")).endGroupsOf(this.runtime.activity);
      this.session.close();
    })();
    return this.#closed;
  }

  #stopJobs(): void {
    this.#earlierJobsStopped = Promise.all([this.#earlierJobsStopped, this.jobs.stopAll()]);
  }

  #inputOf(text: string, origin: PromptOrigin | undefined): UserInput {
    return origin === "typed" ? this.#main.attachments.inputFor(text) : { text };
  }

  #open(session: Session, source: HookSession["source"]): MainConversation {
    const { id, stored } = session;
    const { settings, emit } = this.runtime;
    const permissionMode = (): string => permissionModeOf(this.status());
    const caller = (): HookCaller => hookCaller(dispatcher);
    const hooks = this.runtime.hooks?.forSession({ id, journal: stored?.journal, source, permissionMode, caller });
    // A conversation without messages is not saved, so its first turn records what has been chosen until then.
    const onConsentChange = (): void => {
      if (session.history.messages.length > 0) saveConsent(settings, dispatcher.policy, session.history);
    };
    const dispatcher = { ...dispatcherFor(this.runtime, session, onConsentChange), hooks };
    restoreConsent(settings, dispatcher.policy, session.history, emit);
    const setup = { ...setupFor(this.runtime, dispatcher, session.history), overBudget: this.#overBudget };
    this.#current.runTasks = taskRunner(this.runtime, setup);
    const jobs = new BackgroundJobs(session.history, dispatcher.emit);
    const attachments = new Attachments(dispatcher, settings.skills, id);
    // Only the saved record knows which changes have been undone.
    const changedFiles = (): readonly string[] =>
      (stored && !session.refusal?.() && attempt(() => changedPaths(stored, dispatcher.root))) || setup.changedFiles();
    const conversation = new Conversation({ ...setup, jobs, hooks, changedFiles });
    return { session, dispatcher, jobs, attachments, conversation };
  }

  readonly #overBudget = (): string | undefined => {
    const { options, nameOption } = this.runtime.settings;
    const cost = this.#spent.cost_usd;
    if (options.maxCost === undefined || (cost !== null && cost < options.maxCost)) return undefined;
    return `Stopped at ${nameOption("maxCost")} ${options.maxCost}, having spent ${formatCost(cost)}.`;
  };
}

/** The mode, by the name that hooks know from Claude Code. */
function permissionModeOf({ mode, approvesAll }: AgentStatus): string {
  if (mode === "read-only") return "plan";
  if (approvesAll) return "bypassPermissions";
  return mode === "accept-edits" ? "acceptEdits" : "default";
}

function firstSession(settings: Settings, events: EventBus): Session {
  const { root, options } = settings;
  if (options.resume === undefined && !options.continue) return freshSession(settings, events);
  const stored = chosenStored(options.resume, root, warnVia(events.emit));
  claimFor(stored, root, settings.nameOption);
  return resumeSession(stored, root, events.emit);
}

function freshSession({ root, options }: Settings, { emit }: EventBus): Session {
  return options.save ? newSession(root, emit) : unsavedSession(options.outputFolder);
}

/** A resumed conversation keeps its model, unless the user has named another for this run. */
function modelToKeep({ options }: Settings, { history }: Session): string | undefined {
  return options.model || process.env.ANTHROPIC_MODEL ? undefined : history.model;
}

function firstChoices(settings: Settings, session: Session): ModelChoices {
  const model = modelToKeep(settings, session);
  if (!model) return settings.choices;
  checkModel(settings, model);
  return { ...settings.choices, model };
}
