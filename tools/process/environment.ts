// Children get neither our credentials nor the variables that change how a fresh shell behaves.
const WITHHELD =
  /^(ANTHROPIC_|AWS_BEARER_TOKEN_BEDROCK$|OTEL_EXPORTER_OTLP_.*HEADERS$|BASH_FUNC_|(BASH_ENV|BASHOPTS|SHELLOPTS|CDPATH)$)/;

/** A cloud's general credentials serve the user's own commands too, so they are withheld only once the agent uses them. */
const providerVariables = new Set<string>();

export function withholdFromChildren(names: readonly string[]): void {
  for (const name of names) providerVariables.add(name);
}

export const isWithheld = (name: string): boolean => WITHHELD.test(name) || providerVariables.has(name);

// Nobody is there to answer an editor, a pager or a prompt.
const UNATTENDED = {
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  EDITOR: "false",
  VISUAL: "false",
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
  GIT_ASKPASS: "",
  SSH_ASKPASS_REQUIRE: "never",
  PARALLEL_AGENT_CHILD: "1",
};

/** Where the system's own programs are, NixOS included. */
export const SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin";

/** The environment of every process that a tool starts. */
export function childEnvironment(): Readonly<Record<string, string>> {
  return { ...inheritedVariables(), ...UNATTENDED };
}

/** The user's own variables, apart from those that no child may have. */
export const inheritedVariables = (): Record<string, string> => variablesWhere((name) => !isWithheld(name));

/** The bash functions that the user has exported, such as `module`. Only a command that was approved gets them. */
export const exportedFunctions = (): Record<string, string> => variablesWhere((name) => name.startsWith("BASH_FUNC_"));

const variablesWhere = (isKept: (name: string) => boolean): Record<string, string> =>
  Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value = ""]) => (isKept(name) ? [[name, value]] : [])),
  );
