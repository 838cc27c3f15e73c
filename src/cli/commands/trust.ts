import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type { CodeFile, Config } from "../../config/config.ts";
import { codeFilesOf } from "../../config/layer.ts";
import { type ProjectTexts, parseProject, readProject } from "../../config/project.ts";
import { changedFiles, changedTexts, grantTrust, readTrust, revokeTrust } from "../../config/trust.ts";
import { variablesIn } from "../../config/variables.ts";
import { UsageError } from "../../contract/errors.ts";
import { visible, visibleLine } from "../../terminal/text/visible.ts";
import { MCP_JSON, PROJECT_CONFIG } from "../../workspace/folders.ts";
import { displayPath } from "../../workspace/identity.ts";
import { projectFolders, projectRoot } from "../../workspace/project.ts";
import { rootOf } from "../../workspace/root.ts";
import { agrees } from "../support/agrees.ts";
import { EXIT } from "../support/exit.ts";
import type { TrustFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";

export async function trust(flags: TrustFlags): Promise<void> {
  const workspace = rootOf(flags.cwd);
  const folders = projectFolders(workspace);
  if (flags.revoke && !flags.show) {
    for (const folder of folders) revokeTrust(folder);
    const root = projectRoot(workspace);
    return report(flags, { root, trusted: false }, () => visibleLine(`${root} is not trusted.`));
  }
  const reviewed: Reviewed[] = [];
  for (const root of folders.filter((folder) => [PROJECT_CONFIG, MCP_JSON].some((it) => existsSync(join(folder, it)))))
    reviewed.push(await reviewAndTrust(root, relative(workspace, root), flags));
  const [nearest, ...above] = reviewed.toReversed();
  if (!nearest)
    throw new UsageError(
      `There is nothing to trust: ${projectRoot(workspace)} has no ${PROJECT_CONFIG} and no ${MCP_JSON}.`,
    );
  const untrusted = reviewed.filter(({ trusted }) => !trusted).map(({ root }) => root);
  report(flags, { ...nearest, ...(above.length > 0 && { above }) }, () => {
    if (untrusted.length === 0) return "Trusted, until the config or one of its scripts changes.";
    return above.length === 0 ? "Not trusted." : visibleLine(`Not trusted: ${untrusted.join(", ")}.`);
  });
}

interface Reviewed {
  readonly root: string;
  readonly trusted: boolean;
  readonly config: string | null;
  readonly mcp_json: string | null;
  readonly files: readonly CodeFile[];
  readonly changed: readonly string[];
}

/** Shows the config and the .mcp.json of one folder, and records the trust if the user gives it. */
async function reviewAndTrust(root: string, shownRoot: string, flags: TrustFlags): Promise<Reviewed> {
  // The files are read once, so that the record holds what the user saw, even if they change meanwhile.
  const texts = readProject(root);
  const config = parseProject(texts, root, shownRoot);
  const files = codeFilesOf(config);
  const before = readTrust(root);
  const changed = before ? [...changedTexts(before, texts), ...changedFiles(before, files)] : [];
  let trusted = before !== undefined && changed.length === 0;

  const review = reviewOf(root, texts, config, changed);
  const asks = !trusted && !flags.show && process.stdin.isTTY;
  if (asks || flags.output === "text") (asks ? process.stderr : process.stdout).write(review);
  if (!trusted && !flags.show) {
    // Without this check, the model could run `parallel-agent trust` through the shell tool under --yes.
    if (process.env.PARALLEL_AGENT_CHILD)
      throw new UsageError("Only a person can trust a project, not a command that the agent runs.");
    trusted = !asks || (await agrees("Trust this project? [y/N] "));
    if (trusted) await grantTrust(root, texts, config);
    else process.exitCode = EXIT.failure;
  }
  return { root, trusted, config: texts.config ?? null, mcp_json: texts.mcpJson ?? null, files, changed };
}

function reviewOf(root: string, texts: ProjectTexts, config: Config, changed: readonly string[]): string {
  const { tools = {}, mcp = {}, modules = [], allow = [], base_url, browser, sandbox } = config;
  const shown = (path: string): string => displayPath(root, path);
  const unasked = Object.entries(tools).filter(([, { approval, reads, writes }]) =>
    approval ? approval === "never" : reads && !writes,
  );
  const servers = Object.entries(mcp).flatMap(([name, { disabled }]) => (disabled ? [] : `MCP server ${name}`));
  const variables = variablesIn(JSON.stringify([mcp, Object.values(tools).map(({ env }) => env)]));
  const script = ({ path, real, digest }: CodeFile): string =>
    `${shown(path)}${real === path ? "" : ` -> ${shown(real)}`}${digest ? "" : " (missing)"}`;
  const effects: [string, readonly (string | undefined)[]][] = [
    ["Starts with the agent", [...servers, ...modules.map(({ path }) => shown(path))]],
    ["Runs without asking", [...unasked.map(([name]) => name), ...allow]],
    ["Sends your API key and conversations to", [config.provider, base_url]],
    ["Shows to commands that run without asking", [...(sandbox?.read ?? []), ...(sandbox?.env ?? [])]],
    ["Sets the sandbox to", [sandbox?.mode]],
    ["Runs as its browser", [browser?.executable]],
    ["Passes on from your environment", [...new Set(variables)]],
    ["Scripts covered", codeFilesOf(config).map(script)],
    ["Changed since you trusted it", changed],
  ];
  const quoted = (name: string, text: string | undefined): string[] => {
    if (text === undefined) return [];
    const lines = visible(text.replaceAll("\r\n", "\n").trimEnd()).split("\n");
    return [visibleLine(join(root, name)), ...lines.map((line) => `│ ${line}`), ""];
  };
  return [
    ...quoted(PROJECT_CONFIG, texts.config),
    ...quoted(MCP_JSON, texts.mcpJson),
    ...effects.flatMap(([label, items]) =>
      items.some(Boolean) ? [`${label}:`, ...items.map((it) => visibleLine(`  ${it}`))] : [],
    ),
    "",
  ].join("\n");
}
