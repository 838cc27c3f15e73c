import { withholdFromChildren } from "../../tools/process/environment.ts";
import type { Config } from "../config/config.ts";
import { UsageError } from "../contract/errors.ts";
import { PROVIDERS, type Provider } from "../contract/model.ts";
import { PROVIDER_FACTS } from "../model/providers.ts";
import { escapeGlob } from "../policy/rule.ts";
import { identify } from "../workspace/identity.ts";
import type { AgentOptions } from "./options.ts";

/** Chooses the provider and its address. An address that was set for one provider never gets another's credentials. */
export function chooseServer(options: AgentOptions, config: Config): { provider: Provider; baseUrl?: string } {
  const configured = config.provider ?? "anthropic";
  const provider = options.provider ?? configured;
  if (!PROVIDERS.includes(provider))
    throw new UsageError(`"${provider}" is not a provider. Choose from ${PROVIDERS.join(", ")}.`);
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
export function guardCredentials(provider: Provider): string[] {
  const { secretVariables, fileVariables } = PROVIDER_FACTS[provider];
  withholdFromChildren(secretVariables);
  const paths = fileVariables.flatMap((name) => process.env[name] || []);
  return paths.map((path) => `read_file(${escapeGlob(identify(process.cwd(), path).real)})`);
}
