// Credentials, and whatever would make a fresh shell run or behave otherwise than its command says.
const WITHHELD = /^(ANTHROPIC_|OTEL_EXPORTER_OTLP_.*HEADERS$|BASH_FUNC_|(BASH_ENV|BASHOPTS|SHELLOPTS|CDPATH)$)/;

// Nobody is there to answer an editor, a pager or a prompt.
export const UNATTENDED = {
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  EDITOR: "false",
  VISUAL: "false",
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
  GIT_ASKPASS: "",
  SSH_ASKPASS_REQUIRE: "never",
  TERM: "dumb",
  NO_COLOR: "1",
  PARALLEL_AGENT_CHILD: "1",
};

/** The environment of every process that a tool starts. */
export function childEnvironment(): Readonly<Record<string, string>> {
  return {
    ...Object.fromEntries(
      Object.entries(process.env).flatMap(([name, value = ""]) => (WITHHELD.test(name) ? [] : [[name, value]])),
    ),
    ...UNATTENDED,
  };
}

/** The bash functions that the user has exported, such as `module`. Only a command that was approved gets them. */
export function exportedFunctions(): Record<string, string> {
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value = ""]) => (name.startsWith("BASH_FUNC_") ? [[name, value]] : [])),
  );
}
