import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { withholdFromChildren } from "../../tools/process/environment.ts";
import type { SandboxOptions } from "../../tools/process/sandbox/types.ts";
import type { Config } from "../config/config.ts";
import { loadConfig } from "../config/load.ts";
import { attempt, type NameOption, UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import type { SandboxMode, Strategy } from "../contract/footprint.ts";
import type { Provider } from "../contract/model.ts";
import { factsOf, isForced, KNOWN_MODELS, type ModelChoices } from "../model/models.ts";
import { checkFeatures, PROVIDER_FACTS } from "../model/providers.ts";
import { deniedPaths, type Permissions } from "../policy/permissions.ts";
import { escapeGlob } from "../policy/rule.ts";
import { digestOf } from "../workspace/digest.ts";
import { PRIVATE_FOLDER, stateFolder } from "../workspace/folders.ts";
import { identify } from "../workspace/identity.ts";
import { rootOf } from "../workspace/project.ts";
import { type AgentOptions, ownersOf } from "./options.ts";
import { findSkills, type Skill } from "./skills.ts";

/** The options, completed from the environment, the config and the defaults. */
export interface Settings {
  readonly root: string;
  readonly options: AgentOptions;
  readonly config: Config;
  /** What the agent starts with. `Runtime.choices` has what it uses now. */
  readonly choices: ModelChoices;
  readonly provider: Provider;
  readonly baseUrl?: string;
  readonly strategy: Strategy;
  readonly concurrency: number;
  readonly sandbox: SandboxMode;
  readonly permissions: Permissions;
  readonly skills: readonly Skill[];
  /** Absent if `delegate` is not offered. */
  readonly delegation?: Exclude<Config["delegate"], boolean>;
  readonly nameOption: NameOption;
}

export async function loadSettings(options: AgentOptions, warn: Warn): Promise<Settings> {
  const { env } = process;
  const root = rootOf(options.cwd);
  const { project = false, trustCommand } = options;
  const loaded = options.config ? await loadConfig({ root, project, warn, trustCommand }) : {};
  const config = options.servers ? { ...loaded, mcp: { ...loaded.mcp, ...options.servers } } : loaded;
  const { provider, baseUrl } = chooseServer(options, config);
  const credentialRules = guardCredentials(provider);
  const permissions = options.exactTools
    ? { ignoresSavedRules: true }
    : permissionsOf(options, config, credentialRules, warn);
  const isDenied = deniedPaths(root, permissions)?.has ?? (() => false);
  const settings: Settings = {
    root,
    options: { ...options },
    config,
    choices: {
      model: options.model || env.ANTHROPIC_MODEL || config.model || PROVIDER_FACTS[provider].defaultModel,
      maxTokens: options.maxTokens ?? config.max_tokens,
      effort: options.effort ?? config.effort,
      fast: options.fast,
      toolChoice: options.toolChoice,
      parallel: !options.disableParallel,
      showThinking: options.showThinking,
    },
    provider,
    baseUrl,
    strategy: options.strategy ?? config.strategy ?? "auto",
    concurrency: options.concurrency ?? config.concurrency ?? 32,
    sandbox: options.sandbox ?? config.sandbox?.mode ?? "auto",
    permissions,
    skills: options.exactTools ? [] : await findSkills({ ...ownersOf(options), root, isDenied, warn }),
    delegation: delegationOf(options, config),
    nameOption: options.nameOption ?? ((option) => option),
  };
  checkModel(settings, settings.choices);
  if (settings.delegation?.model) checkModel(settings, { model: settings.delegation.model });
  return settings;
}

function delegationOf(options: AgentOptions, { delegate = true }: Config): Settings["delegation"] {
  if (options.delegate === false || delegate === false) return undefined;
  return delegate === true ? {} : delegate;
}

function permissionsOf(options: AgentOptions, config: Config, credentialRules: string[], warn: Warn): Permissions {
  const cannotUndo = !(options.save || options.continue || options.resume !== undefined || options.undoable);
  const acceptEdits = options.acceptEdits ?? config.accept_edits;
  const why = "nothing is saved here, so the changes could not be undone";
  if (cannotUndo && options.acceptEdits)
    throw new UsageError(`Edits cannot be accepted, because ${why}. Allow them with a rule, such as edit_file.`);
  if (cannotUndo && acceptEdits && !options.yes && !options.readOnly)
    warn(`The config's accept_edits does not apply, because ${why}.`);
  return {
    yes: options.yes,
    readOnly: options.readOnly,
    acceptEdits,
    cannotUndo,
    allow: [...(config.allow ?? []), ...(options.allow ?? [])],
    deny: [...(config.deny ?? []), ...(options.deny ?? []), ...credentialRules],
    projects: config.projectRules,
    ignoresSavedRules: !options.config,
  };
}

/** Refuses a model that cannot do what the options ask for. */
export function checkModel(
  { options, config, provider, nameOption }: Settings,
  { model, toolChoice, fast }: Pick<ModelChoices, "model" | "toolChoice" | "fast">,
): void {
  checkFeatures(provider, { ...options, fast }, nameOption);
  if (isForced(toolChoice) && factsOf(model).unforceable) {
    throw new UsageError(
      `${model} cannot be forced to call a tool. Drop ${nameOption("toolChoice")} ${toolChoice} and ask for the tool in the prompt, or use another model.`,
    );
  }
  if (fast && !factsOf(model).fast) {
    const models = KNOWN_MODELS.filter((known) => factsOf(known).fast).join(", ");
    throw new UsageError(`${model} has no fast mode. Do without it, or use one of ${models}.`);
  }
  const { price } = factsOf(model, config.prices);
  if (options.maxCost === undefined || price?.cache_read !== undefined) return;
  const example = `prices: { ${model}: { input: ${price?.input ?? "…"}, output: ${price?.output ?? "…"}, cache_read: … } }`;
  throw new UsageError(
    `${nameOption("maxCost")} needs the ${price ? "cache read price" : "price"} of ${model}, which is unknown. Add it to the config, in dollars per million tokens: ${example}`,
  );
}

export function sandboxOptionsOf({ root, sandbox: mode, config, permissions, skills }: Settings): SandboxOptions {
  const skillFolders = skills.flatMap(({ owner, folders }) => (owner === "user" ? folders : []));
  const read = [...(config.sandbox?.read ?? []), ...skillFolders];
  return { ...config.sandbox, read, workspace: root, mode, denied: deniedPaths(root, permissions) };
}

/** Chooses the provider and its address. An address that was set for one provider never gets another's credentials. */
export function chooseServer(options: AgentOptions, config: Config): { provider: Provider; baseUrl?: string } {
  const configured = config.provider ?? "anthropic";
  const provider = options.provider ?? configured;
  const fromEnvironment = process.env[PROVIDER_FACTS[provider].baseUrlVariable];
  return {
    provider,
    baseUrl: options.baseUrl || fromEnvironment || (provider === configured ? config.base_url : undefined),
  };
}

/**
 * Keeps the provider's variables from every child process, and returns the deny rules for the files of credentials
 * that the environment names. Such a file may have any name and lie anywhere, even in the workspace.
 */
function guardCredentials(provider: Provider): string[] {
  const { secretVariables = [], fileVariables = [] } = PROVIDER_FACTS[provider];
  withholdFromChildren(secretVariables);
  const paths = fileVariables.flatMap((name) => process.env[name] || []);
  return paths.map((path) => `read_file(${escapeGlob(identify(process.cwd(), path).real)})`);
}

/** Says once for each workspace what we do not use from Claude Code's settings, since the user may want to keep it. */
export function warnOfUnused({ root, options, config }: Settings, warn: Warn): void {
  for (const text of config.unused ?? []) {
    const mark = join(stateFolder(), "said", digestOf(`${root}\n${text}`));
    if (existsSync(mark)) continue;
    warn(text);
    if (!options.save) continue;
    attempt(() => {
      mkdirSync(dirname(mark), { recursive: true, mode: PRIVATE_FOLDER });
      writeFileSync(mark, "");
    });
  }
}
