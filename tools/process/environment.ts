// Credentials, and whatever would make a fresh shell run or behave otherwise than its command says.
const WITHHELD = /^(ANTHROPIC_|OTEL_EXPORTER_OTLP_.*HEADERS$|BASH_FUNC_|(BASH_ENV|BASHOPTS|SHELLOPTS|CDPATH)$)/;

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
  TERM: "dumb",
  NO_COLOR: "1",
};

let environment: Readonly<Record<string, string>> | undefined;

/** The environment of every process that a tool starts. */
export function childEnvironment(): Readonly<Record<string, string>> {
  environment ??= {
    ...Object.fromEntries(
      Object.entries(process.env).flatMap(([name, value = ""]) => (WITHHELD.test(name) ? [] : [[name, value]])),
    ),
    ...UNATTENDED,
    PARALLEL_AGENT_CHILD: "1",
  };
  return environment;
}
