import type { HelpConfiguration } from "commander";

/** Each description names its own choices and default in plain words, so commander must not append them again. */
export const PLAIN_HELP: HelpConfiguration = {
  optionDescription: ({ description }) => description,
  argumentDescription: ({ description }) => description,
};

/** The text that ends a command's help. Each line is what follows `parallel-agent`. */
export const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  parallel-agent ${line}`).join("\n")}`;
