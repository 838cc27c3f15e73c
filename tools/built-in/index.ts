import type { Tool } from "../../src/contract/tool.ts";
import { readFileTool } from "./files/read-file.ts";
import { searchFiles } from "./files/search-files.ts";
import { editFile, writeFile } from "./files/write-and-edit.ts";
import { getWeather } from "./get-weather.ts";
import { jobTool } from "./shell/job.ts";
import { type ShellOptions, type ShellSetup, shellSetup, shellTool } from "./shell/shell.ts";
import { addDuration, getTime } from "./time.ts";

/** Nothing else depends on these, so a library's caller may give their names to tools of its own. */
export const REPLACEABLE_TOOLS: readonly Tool[] = [getTime, addDuration, getWeather];

export function builtInTools(setup: ShellSetup, options: ShellOptions & { lineNumbers?: boolean }): Tool[] {
  return [
    readFileTool(options),
    searchFiles,
    writeFile,
    editFile,
    shellTool(setup, options),
    jobTool,
    ...REPLACEABLE_TOOLS,
  ];
}

/** The same tools where only their definitions matter, as in an eval suite. */
export const BUILT_IN_TOOLS: readonly Tool[] = builtInTools(
  shellSetup({ workspace: "/", mode: "off" }, () => {}),
  { each: true },
);
