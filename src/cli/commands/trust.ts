import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { AgentCore } from "../../agent/agent.ts";
import { type CodeFile, type Config, joinHooks } from "../../config/config.ts";
import { type Hook, type HookList, settingsHooks } from "../../config/hooks.ts";
import { codeFilesOf, type ProjectTexts, parseProject, readProject } from "../../config/layer.ts";
import { loadConfig } from "../../config/load.ts";
import { changedFiles, changedTexts, coversHook, grantTrust, readTrust, revokeTrust } from "../../config/trust.ts";
import { variablesIn } from "../../config/variables.ts";
import type { CommandScreen } from "../../contract/agent.ts";
import { UsageError } from "../../contract/errors.ts";
import { configuredToolAsks } from "../../policy/needs.ts";
import { section } from "../../terminal/text/format.ts";
import { visibleBlock, visibleLine } from "../../terminal/text/visible.ts";
import { MCP_JSON, PROJECT_CONFIG } from "../../workspace/folders.ts";
import { displayPath } from "../../workspace/identity.ts";
import { projectFolders, projectRoot, rootOf } from "../../workspace/project.ts";
import { EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { agrees, checkIsPerson, report } from "../support/output.ts";

type TrustFlags = Flags & { show?: boolean; revoke?: boolean };

const TRUSTED = "Trusted, until the config, a hook or one of their scripts changes.";

export async function trust(flags: TrustFlags): Promise<void> {
  const workspace = rootOf(flags.cwd);
  const folders = projectFolders(workspace);
  if (flags.revoke && !flags.show) {
    for (const folder of folders) revokeTrust(folder);
    const root = projectRoot(workspace);
    return report(flags, { root, trusted: false }, () => visibleLine(`${root} is not trusted.`));
  }
  const reviewed: Reviewed[] = [];
  for (const it of await reviewsOf(workspace)) reviewed.push(await reviewAndTrust(it, flags));
  const [nearest, ...above] = reviewed.toReversed();
  if (!nearest) throw new UsageError(nothingToTrust(workspace));
  const untrusted = reviewed.filter(({ trusted }) => !trusted).map(({ root }) => root);
  report(flags, { ...nearest, ...(above.length > 0 && { above }) }, () => {
    if (untrusted.length === 0) return TRUSTED;
    return above.length === 0 ? "Not trusted." : visibleLine(`Not trusted: ${untrusted.join(", ")}.`);
  });
}

interface Reviewed {
  readonly root: string;
  readonly trusted: boolean;
  readonly config: string | null;
  readonly mcp_json: string | null;
  readonly files: readonly CodeFile[];
  readonly hooks?: readonly Hook[];
  readonly changed: readonly string[];
}

/** One folder's files as they are now, and the means to trust exactly those. */
interface Review {
  readonly facts: Reviewed;
  readonly text: string;
  grant(): Promise<void>;
}

/** Shows one folder's review, and records the trust if the user gives it. */
async function reviewAndTrust({ facts, text, grant }: Review, flags: TrustFlags): Promise<Reviewed> {
  const asks = !facts.trusted && !flags.show && process.stdin.isTTY;
  if (asks || flags.output !== "json") (asks ? process.stderr : process.stdout).write(text);
  if (facts.trusted || flags.show) return facts;
  checkIsPerson("trust a project");
  const trusted = !asks || (await agrees("Trust this project? [y/N] "));
  if (trusted) await grant();
  else process.exitCode = EXIT.failure;
  return { ...facts, trusted };
}

/** `/trust` asks about each folder that is not trusted, and then has the REPL load what the user has accepted. */
export async function trustInRepl(agent: AgentCore, _: string, screen: CommandScreen): Promise<string> {
  const { root: workspace, options } = agent.runtime.settings;
  if (!options.project) throw new Error("With --no-project the project's config is not read, even if it is trusted.");
  const reviews = await reviewsOf(workspace);
  if (reviews.length === 0) return nothingToTrust(workspace);
  checkIsPerson("trust a project");
  const { session, jobs } = agent;
  const wouldLoseConversation = !session.stored && session.history.messages.length > 0;
  const stopsJobs = jobs.running.length > 0 && !wouldLoseConversation;
  const concern = stopsJobs ? "Loading it stops the jobs that are running." : undefined;
  const open = reviews.filter(({ facts }) => !facts.trusted);
  let isGranted = false;
  for (const { text, grant } of open) {
    if (!(await screen.confirm({ title: "Trust this project?", text, concern }))) continue;
    await grant();
    isGranted = true;
  }
  if (open.length > 0 && !isGranted) return "Not trusted.";
  if (wouldLoseConversation)
    return `${TRUSTED} Under --no-save, loading it ends the conversation: /clear, then /trust.`;
  // The user may have trusted the project in another terminal, after this agent had read the config.
  if (isGranted || !stopsJobs) screen.restart();
  return TRUSTED;
}

/** A review for each folder that has something to trust. The user's own hooks count if they run the workspace's code. */
async function reviewsOf(workspace: string): Promise<Review[]> {
  const { hooks = [] } = await loadConfig({ root: workspace, project: false, warn() {} });
  const own = hooks.filter(({ supplied }) => supplied?.launcher || supplied?.files.some(({ digest }) => digest));
  return projectFolders(workspace).flatMap((root) => {
    const list = joinHooks(settingsHooks(root, relative(workspace, root)), { hooks: root === workspace ? own : [] });
    const hasConfig = [PROJECT_CONFIG, MCP_JSON].some((it) => existsSync(join(root, it)));
    return hasConfig || list.hooks.length + list.hookFaults.length > 0 ? review(root, workspace, list) : [];
  });
}

const nothingToTrust = (workspace: string): string =>
  `There is nothing to trust: ${projectRoot(workspace)} has no ${PROJECT_CONFIG}, no ${MCP_JSON} and no hooks.`;

function review(root: string, workspace: string, otherHooks: HookList): Review {
  // The files are read once, so that the record holds what the user saw, even if they change meanwhile.
  const texts = readProject(root);
  const layer = parseProject(texts, root, relative(workspace, root));
  const { hooks, ...notes } = joinHooks(layer, otherHooks);
  const config = { ...layer, ...notes, hooks };
  const files = codeFilesOf(config);
  const before = readTrust(root);
  const newHooks = hooks.filter((hook) => !coversHook(before, hook)).map(({ place }) => `the hook at ${place}`);
  const changed = before ? [...changedTexts(before, texts), ...changedFiles(before, files), ...newHooks] : [];
  const trusted = before !== undefined && changed.length === 0;
  return {
    facts: {
      root,
      trusted,
      config: texts.config ?? null,
      mcp_json: texts.mcpJson ?? null,
      files,
      ...(hooks.length > 0 && { hooks }),
      changed,
    },
    text: reviewOf(root, texts, config, changed),
    grant: () => grantTrust(root, texts, config),
  };
}

function reviewOf(root: string, texts: ProjectTexts, config: Config, changed: readonly string[]): string {
  const { tools = {}, mcp = {}, modules = [], allow = [], hooks = [], base_url, browser, sandbox } = config;
  const shown = (path: string): string => displayPath(root, path);
  const unasked = Object.entries(tools).filter(([, tool]) => !configuredToolAsks(tool));
  const edits = config.accept_edits ? ["edits, and commands that change only the workspace"] : [];
  const servers = Object.entries(mcp).flatMap(([name, { disabled }]) => (disabled ? [] : `MCP server ${name}`));
  const variables = variablesIn(JSON.stringify([mcp, Object.values(tools).map(({ env }) => env)]));
  const script = ({ path, real, digest }: CodeFile): string =>
    `${shown(path)}${real === path ? "" : ` -> ${shown(real)}`}${digest ? "" : " (missing)"}`;
  const hookLine = ({ place, event, matcher, command, args = [] }: Hook): string =>
    `${event}${matcher && ` on ${matcher}`} (${place}): ${[command, ...args].join(" ")}`;
  const scripts = [...codeFilesOf(config), ...hooks.flatMap(({ files }) => files)];
  const effects: [string, readonly string[]][] = [
    ["Starts with the agent", [...servers, ...modules.map(({ path }) => shown(path))]],
    ["Runs without asking", [...edits, ...unasked.map(([name]) => name), ...allow]],
    ["Hooks, which run with your rights and may approve calls", hooks.map(hookLine)],
    ["Sends your API key and conversations to", [config.provider, base_url].flatMap((it) => it ?? [])],
    ["Shows to commands that run without asking", [...(sandbox?.read ?? []), ...(sandbox?.env ?? [])]],
    ["Sets the sandbox to", sandbox?.mode ? [sandbox.mode] : []],
    ["Runs as its browser", browser?.executable ? [browser.executable] : []],
    ["Passes on from your environment", [...new Set(variables)]],
    ["Scripts covered", [...new Set(scripts.map(script))]],
    ["Left out", [...(config.hookFaults ?? []), ...(config.unused ?? [])]],
    ["Changed since you trusted it", changed],
  ];
  const quoted = (name: string, text: string | undefined): string[] => {
    if (text === undefined) return [];
    const lines = visibleBlock(text).split("\n");
    return [visibleLine(join(root, name)), ...lines.map((line) => `│ ${line}`), ""];
  };
  return [
    ...quoted(PROJECT_CONFIG, texts.config),
    ...quoted(MCP_JSON, texts.mcpJson),
    ...effects.flatMap(([label, items]) => section(label, items.map(visibleLine))),
    "",
  ].join("\n");
}
