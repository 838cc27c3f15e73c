import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { CodeFile, Config } from "../../config/config.ts";
import { filesOf, layerOf, readConfigText } from "../../config/layer.ts";
import { PROJECT_CONFIG } from "../../config/load.ts";
import { changedFiles, coversConfig, grantTrust, readTrust, revokeTrust } from "../../config/trust.ts";
import { variablesIn } from "../../config/variables.ts";
import { UsageError } from "../../contract/errors.ts";
import { visible, visibleLine } from "../../view/visible.ts";
import { displayPath } from "../../workspace/identity.ts";
import type { TrustFlags } from "../arguments/tools.ts";
import { EXIT } from "../exit.ts";
import { report } from "../report.ts";
import { rootOf } from "../root.ts";

export async function trust(flags: TrustFlags): Promise<void> {
  const root = rootOf(flags.cwd);
  if (flags.revoke && !flags.show) {
    revokeTrust(root);
    return report(flags, { root, trusted: false }, () => visibleLine(`${root} is not trusted.`));
  }
  const path = join(root, PROJECT_CONFIG);
  if (!existsSync(path)) throw new UsageError(`There is nothing to trust: ${path} does not exist.`);
  // What is shown is what is recorded, even if the files change while the user reads.
  const text = readConfigText(path);
  const config = layerOf(text, PROJECT_CONFIG, "project", root);
  const files = filesOf(config);
  const before = readTrust(root);
  const changed = before
    ? [...(coversConfig(before, text) ? [] : [PROJECT_CONFIG]), ...changedFiles(before, files)]
    : [];
  let trusted = before !== undefined && changed.length === 0;

  const review = reviewOf(root, text, config, files, changed);
  const asks = !trusted && !flags.show && process.stdin.isTTY;
  if (asks || flags.output === "text") (asks ? process.stderr : process.stdout).write(review);
  if (!trusted && !flags.show) {
    // Otherwise --yes would grant trust after all, through the shell tool.
    if (process.env.PARALLEL_AGENT_CHILD)
      throw new UsageError("Only a person can trust a project, not a command that the agent runs.");
    trusted = !asks || (await agrees("Trust this project? [y/N] "));
    if (trusted) await grantTrust(root, text, config);
    else process.exitCode = EXIT.failure;
  }
  report(flags, { root, trusted, config: text, files, changed }, () =>
    trusted ? "Trusted, until the config or one of its scripts changes." : "Not trusted.",
  );
}

function reviewOf(
  root: string,
  text: string,
  config: Config,
  files: readonly CodeFile[],
  changed: readonly string[],
): string {
  const { tools = {}, mcp = {}, modules = [], allow = [], base_url, browser } = config;
  const shown = (path: string): string => displayPath(root, path);
  const unasked = Object.entries(tools).filter(([, { approval, reads, writes }]) =>
    approval ? approval === "never" : reads && !writes,
  );
  const effects: [string, readonly (string | undefined)[]][] = [
    [
      "Starts with the agent",
      [...Object.keys(mcp).map((name) => `MCP server ${name}`), ...modules.map(({ path }) => shown(path))],
    ],
    ["Runs without asking", [...unasked.map(([name]) => name), ...allow]],
    ["Sends your API key and conversations to", [base_url]],
    ["Runs as its browser", [browser?.executable]],
    [
      "Passes on from your environment",
      [...new Set(variablesIn(JSON.stringify([mcp, Object.values(tools).map(({ env }) => env)])))],
    ],
    [
      "Scripts covered",
      files.map(
        ({ path, real, digest }) =>
          `${shown(path)}${real === path ? "" : ` -> ${shown(real)}`}${digest ? "" : " (missing)"}`,
      ),
    ],
    ["Changed since you trusted it", changed],
  ];
  const lines = visible(text.replaceAll("\r\n", "\n").trimEnd()).split("\n");
  return [
    visibleLine(join(root, PROJECT_CONFIG)),
    ...lines.map((line) => `│ ${line}`),
    "",
    ...effects.flatMap(([label, items]) =>
      items.some(Boolean) ? [`${label}:`, ...items.map((it) => visibleLine(`  ${it}`))] : [],
    ),
    "",
  ].join("\n");
}

function agrees(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    lines.on("close", () => resolve(false));
    // ㅛ is what the y key types in Korean input mode.
    lines.question(question, (answer) => {
      resolve(/^(y|yes|ㅛ|네|예)$/i.test(answer.trim()));
      lines.close();
    });
  });
}
