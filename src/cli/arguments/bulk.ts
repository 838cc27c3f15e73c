import type { Command } from "commander";

export function addBulkCommands(_program: Command): void {}
