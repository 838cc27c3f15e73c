import type { Command } from "commander";

export function addToolCommands(_program: Command): void {}
