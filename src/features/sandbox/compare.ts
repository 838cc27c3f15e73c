import { inheritedVariables } from "../../../tools/process/environment.ts";
import { ripgrepOutput } from "../../../tools/process/find-program.ts";
import { likeliestFirst, mayExplain } from "../../../tools/process/sandbox/notes.ts";
import { isCommonFolder } from "../../../tools/process/sandbox/programs.ts";
import { openSandbox, type Sandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { HiddenFile } from "../../../tools/process/sandbox/types.ts";
import { isInView } from "../../../tools/process/sandbox/view.ts";
import type { Warn } from "../../contract/event.ts";
import { visibleLines } from "../../terminal/text/visible.ts";
import { PROJECT_CONFIG } from "../../workspace/folders.ts";
import { displayPath, identify, isWithin } from "../../workspace/identity.ts";
import { projectRoot } from "../../workspace/project.ts";
import { looksSecret } from "../../workspace/secrets.ts";
import { checkInSandbox, exitCodeOf, lineOf, type Streams } from "./sandbox.ts";

/** Something that the sandbox keeps from a command, and the key of the config that would show it. */
interface Cause {
  readonly key: "read" | "env";
  readonly name: string;
}

const MAX_CAUSES = 20;
/** After this time, no more runs are spent on ruling out single causes. */
const NARROWING_MS = 20_000;
/** Every shell has these, or the sandbox has its own. */
const UNREMARKABLE = /^(_|PWD|OLDPWD|SHLVL|TMPDIR|HOSTNAME|LS_COLORS)$/;
const PATH_IN_TEXT = /(?<![\w./~:-])(?:~|\.\.)?(?:\/[\p{L}\p{N}_.@+-]+)+/gu;

/** Runs a command in the sandbox and then outside it. If the verdicts differ, it looks for the reason. */
export async function compareVerdicts(
  sandbox: Sandbox,
  words: readonly string[],
  { warn, show }: { warn: Warn; show: (output: string) => void },
): Promise<{ agree: boolean; facts: object; text: string }> {
  const { workspace, options, home } = sandbox.view;
  const line = lineOf(words);
  warn("The command runs twice. The second run is outside the sandbox, with your rights, and its changes last.");
  let output = "";
  const streams: Streams = (piece) => {
    output = (output + piece).slice(-1_000_000);
    show(piece);
  };
  show("In the sandbox:\n");
  const began = Date.now();
  const inside = await checkInSandbox(sandbox, line, streams);
  const runMs = Date.now() - began;
  for (const note of inside.notes) warn(note);
  show("Outside it:\n");
  const bash = { file: "bash", args: ["--norc", "-c", "--", line], env: inheritedVariables() };
  const outside = await exitCodeOf(bash, workspace, streams);

  const verdictOf = (code: number): string => (code === 0 ? "passes" : `fails with exit code ${code}`);
  const isAsOutside = (code: number): boolean => (code === 0) === (outside === 0);
  const agree = isAsOutside(inside.code);
  const verdicts = `In the sandbox the command ${verdictOf(inside.code)}. Outside, it ${verdictOf(outside)}.`;
  const facts = { agree, inside: inside.code, outside };
  if (agree) return { agree, facts, text: `${verdicts} The verdicts agree.` };
  if (outside === 0 && inside.exitCode === 0) {
    const why = "The verdicts differ because it changed source files or git's state, which a check may not do.";
    return { agree, facts, text: `${verdicts}\n${why}` };
  }

  const agreesWith = async (causes: readonly Cause[]): Promise<boolean> => {
    const [read, env] = [namesOf(causes, "read"), namesOf(causes, "env")];
    const shown = { read: [...(options.read ?? []), ...read], env: [...(options.env ?? []), ...env] };
    // A trial sees secrets, so nothing that it writes may reach the checks that the model runs.
    const trial = await openSandbox({ ...options, ...shown, hasLastingCache: false });
    if ("reason" in trial) return false;
    return isAsOutside((await checkInSandbox(trial, line, () => {}).finally(() => trial.close())).code);
  };
  const denied = inside.hidden.filter(({ path }) => options.denied?.has(path) || options.denied?.has(`${path}/_`));
  const secrets = inside.hidden.filter((file) => !denied.includes(file));
  let causes = await likelyCauses(sandbox, secrets, `${line}\n${output}`);
  if (causes.length > 0) warn("The verdicts differ. Trying it again in the sandbox, with the likely causes shown.");
  const confirmed = causes.length > 0 && (await agreesWith(causes));
  const deadline = Date.now() + NARROWING_MS - runMs;
  for (const cause of confirmed ? causes.toReversed() : []) {
    const others = causes.filter((it) => it !== cause);
    if (Date.now() < deadline && (await agreesWith(others))) causes = others;
  }

  const project = projectRoot(workspace);
  const inConfig = (path: string): string =>
    isWithin(home, path) && !isWithin(project, path) ? `~${path.slice(home.length)}` : displayPath(project, path);
  const [read, env] = [namesOf(causes, "read").map(inConfig), namesOf(causes, "env")];
  const quoted = (names: readonly string[]): string => names.map((name) => JSON.stringify(name)).join(", ");
  const deniedNames = denied.map(({ path }) => displayPath(workspace, path));
  const lines = [
    `${verdicts} The verdicts differ.`,
    read.length > 0 && `Hidden files that are likely causes: ${read.join(", ")}`,
    env.length > 0 && `Withheld variables that are likely causes: ${env.join(", ")}`,
    causes.length > 0 && `These lines in ${PROJECT_CONFIG} would show them to every check, and so to the model:`,
    causes.length > 0 && "  sandbox:",
    read.length > 0 && `    read: [${quoted(read)}]`,
    env.length > 0 && `    env: [${quoted(env)}]`,
    conclusion(confirmed, causes.length > 0),
    !confirmed && denied.length > 0 && `Your deny rules also hide: ${deniedNames.join(", ")}`,
  ];
  return { agree, facts: { ...facts, read, env, confirmed }, text: visibleLines(lines) };
}

function conclusion(confirmed: boolean, hasCauses: boolean): string {
  if (confirmed && hasCauses) return "With them, the verdicts agree.";
  if (confirmed)
    return "They agree on a second try. The command varies, or needed something that the run outside has built or downloaded.";
  const start = hasCauses ? "Even with them, the verdicts differ." : "No hidden file or variable looks like the cause.";
  return `${start} The command may need the network or a daemon, which the sandbox never allows.`;
}

const namesOf = (causes: readonly Cause[], key: Cause["key"]): string[] =>
  causes.flatMap((cause) => (cause.key === key ? cause.name : []));

/** The hidden files of the project, and the paths and variables that the output or the project's own files name. */
async function likelyCauses({ view, env }: Sandbox, hidden: readonly HiddenFile[], output: string): Promise<Cause[]> {
  const withheld = Object.entries(inheritedVariables()).flatMap(([name, value]) =>
    env[name] === value || !/^\w+$/.test(name) || UNREMARKABLE.test(name) ? [] : name,
  );
  const pattern = `\\b(${withheld.join("|")})\\b|(~|\\$HOME|\\$\\{HOME\\}|\\.\\.|${view.home.replace(/\W/g, ".")})(/[\\w.@+-]+)+`;
  const search = ripgrepOutput(["--glob=!.git", "-oIN", "--max-filesize=200K", "-e", pattern], view.root);
  const matches = await search.then(String, () => "");
  const inProject = [...new Set(matches.replace(/\$\{?HOME\}?/g, "~").split("\n"))].join("\n");

  const isOutOfView = (real: string): boolean =>
    !isInView(view, real) &&
    !isCommonFolder(real, view.home) &&
    !isWithin(real, view.root) &&
    !/^\/(proc|dev|sys|run|tmp$|var$)/.test(real);
  const causesIn = (source: string): Cause[] => {
    const words = new Set(source.match(/\w+/g));
    const paths = [...new Set(source.match(PATH_IN_TEXT))].map((it) => identify(view.workspace, it.replace(/\.$/, "")));
    const unseen = paths.filter(({ real, missing }) => missing.length === 0 && isOutOfView(real));
    return [
      ...unseen.map(({ real }): Cause => ({ key: "read", name: real })),
      ...withheld.filter((name) => words.has(name)).map((name): Cause => ({ key: "env", name })),
    ];
  };
  const suspects = hidden.filter((file) => file.isChanged || mayExplain(file, output));
  const all = [
    ...causesIn(output),
    ...likeliestFirst(suspects, output).map(({ path }): Cause => ({ key: "read", name: path })),
    // A README that mentions ~/.ssh is no reason to suggest showing it.
    ...causesIn(inProject).filter(({ key, name }) => key === "env" || !looksSecret(name)),
  ];
  return [...new Map(all.map((cause) => [cause.name, cause])).values()].slice(0, MAX_CAUSES);
}
