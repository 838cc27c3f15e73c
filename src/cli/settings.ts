import type { SandboxOptions } from "../../tools/process/sandbox/types.ts";
import type { Config } from "../config/config.ts";
import { loadConfig } from "../config/load.ts";
import { UsageError } from "../contract/errors.ts";
import type { Emit } from "../contract/event.ts";
import type { Strategy } from "../contract/footprint.ts";
import type { SandboxMode } from "../contract/sandbox.ts";
import { DEFAULT_MODEL, factsOf } from "../model/models.ts";
import { checkForceable, type ModelChoices } from "../model/options.ts";
import { deniedPaths } from "../policy/path-rules.ts";
import type { Permissions } from "../policy/permissions.ts";
import type { Flags } from "./arguments/options.ts";
import { rootOf } from "./root.ts";

/** Flags beat the environment, which beats the config. */
export interface Settings {
  readonly root: string;
  readonly flags: Flags;
  readonly config: Config;
  /** The one part that changes in a REPL, by /model and /parallel. */
  choices: ModelChoices;
  readonly baseUrl?: string;
  /** Only the demo has one of its own. Otherwise the SDK finds the credentials. */
  readonly apiKey?: string;
  readonly strategy: Strategy;
  readonly concurrency: number;
  readonly sandbox: SandboxMode;
  readonly permissions: Permissions;
}

export async function loadSettings(flags: Flags, emit: Emit): Promise<Settings> {
  const root = rootOf(flags.cwd);
  const warn = (text: string): void => emit({ type: "notice", level: "warning", text });
  return settingsOf(root, flags, await loadConfig({ root, project: flags.project !== false, warn }));
}

export function settingsOf(root: string, flags: Flags, config: Config): Settings {
  const { env } = process;
  const settings: Settings = {
    root,
    flags,
    config,
    choices: {
      model: flags.model || env.ANTHROPIC_MODEL || config.model || DEFAULT_MODEL,
      maxTokens: flags.maxTokens ?? config.max_tokens ?? 16_000,
      effort: flags.effort ?? config.effort,
      toolChoice: flags.toolChoice,
      parallel: !flags.disableParallel,
    },
    baseUrl: flags.baseUrl || env.ANTHROPIC_BASE_URL || config.base_url,
    strategy: flags.strategy ?? config.strategy ?? "auto",
    concurrency: flags.concurrency ?? config.concurrency ?? 32,
    sandbox: flags.sandbox ?? config.sandbox?.mode ?? "auto",
    permissions: {
      yes: flags.yes,
      readOnly: flags.readOnly,
      allow: [...(config.allow ?? []), ...(flags.allow ?? [])],
      deny: [...(config.deny ?? []), ...(flags.deny ?? [])],
      projects: config.projectRules,
    },
  };
  checkModel(settings, settings.choices.model);
  return settings;
}

/** Refuses a model that cannot do what the flags ask for. */
export function checkModel({ choices, flags, config }: Settings, model: string): void {
  checkForceable({ ...choices, model });
  const { price } = factsOf(model, config.prices);
  if (flags.maxCost === undefined || price?.cache_read !== undefined) return;
  const example = `prices: { ${model}: { input: ${price?.input ?? "…"}, output: ${price?.output ?? "…"}, cache_read: … } }`;
  throw new UsageError(
    `--max-cost needs the ${price ? "cache read price" : "price"} of ${model}, which is unknown. Add it to the config, in dollars per million tokens: ${example}`,
  );
}

export function contextWindowOf({ choices, config }: Settings): number {
  return config.context_window ?? factsOf(choices.model).contextWindow;
}

export function sandboxOptionsOf({ root, sandbox: mode, config, permissions }: Settings): SandboxOptions {
  return { ...config.sandbox, workspace: root, mode, denied: deniedPaths(root, permissions) };
}
