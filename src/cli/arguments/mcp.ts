import type { Command } from "commander";
import type { McpFlags } from "../commands/mcp.ts";
import { cwdOption, reportOption } from "./values.ts";

export function addMcpCommands(program: Command): void {
  const mcp = program.command("mcp").description("list the MCP servers, and sign in to those that ask for it");
  const add = (usage: string, description: string): Command =>
    mcp
      .command(usage, { isDefault: usage === "list" })
      .description(description)
      .option("--no-project", "ignore the project's servers")
      .addOption(reportOption())
      .addOption(cwdOption());
  const commands = () => import("../commands/mcp.ts");

  add("list", "start each server, and say whether it works").action(async (flags: McpFlags) =>
    (await commands()).list(flags),
  );
  add("login <name>", "sign in to a server with your browser").action(async (name: string, flags: McpFlags) =>
    (await commands()).login(name, flags),
  );
  add("logout <name>", "forget a server's tokens").action(async (name: string, flags: McpFlags) =>
    (await commands()).logout(name, flags),
  );
}
