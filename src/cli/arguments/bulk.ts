import type { Command } from "commander";
import { addCheckCommands } from "./checks.ts";

export function addBulkCommands(program: Command): void {
  addCheckCommands(program);
}
