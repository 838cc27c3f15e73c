import { InvalidArgumentError, Option } from "commander";

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number above 0.");
}

export function dollars(text: string): number {
  const amount = Number(text.replace(/^\$/, ""));
  if (amount > 0 && Number.isFinite(amount)) return amount;
  throw new InvalidArgumentError("Expected an amount of US dollars above 0, such as 0.50.");
}

export const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

export function commaList(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(",").flatMap((name) => name.trim() || [])];
}

/** The options of every command that reports. */
export const reportOption = (): Option =>
  new Option("--output <format>", "text (the default), or json for a program to read")
    .choices(["text", "json"])
    .default("text");
export const cwdOption = (): Option =>
  new Option("--cwd <dir>", "the folder to work in, called the workspace (default: the current folder)");
