import type { Command } from "commander";
import type { McpFlags } from "../commands/mcp.ts";
import { cwdOption, reportOption } from "./values.ts";

const NAME_HELP = "the server's name in the config, as `parallel-agent mcp list` shows it";

import { examples } from "./help.ts";

export function addMcpCommands(program: Command): void {
  const mcp = program
    .command("mcp")
    .description("list the MCP servers, and sign in to those that ask for it")
    .addHelpText("after", examples("mcp list", "mcp login tracker"));
  const add = (name: string, description: string): Command =>
    mcp
      .command(name, { isDefault: name === "list" })
      .description(description)
      .option("--no-project", "ignore the project's servers")
      .addOption(reportOption())
      .addOption(cwdOption());
  const commands = () => import("../commands/mcp.ts");

  add("list", "start each server, and say whether it works").action(async (flags: McpFlags) =>
    (await commands()).list(flags),
  );
  add("login", "sign in to a server with your browser")
    .argument("<name>", NAME_HELP)
    .action(async (name: string, flags: McpFlags) => (await commands()).login(name, flags));
  add("logout", "sign out of a server, and delete its saved tokens")
    .argument("<name>", NAME_HELP)
    .action(async (name: string, flags: McpFlags) => (await commands()).logout(name, flags));
}
