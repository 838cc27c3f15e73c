import type { Tool } from "../../src/contract/tool.ts";
import { addDuration } from "./add-duration.ts";
import { editFile } from "./files/edit-file.ts";
import { readFileTool } from "./files/read-file.ts";
import { searchFiles } from "./files/search-files.ts";
import { writeFile } from "./files/write-file.ts";
import { getTime } from "./get-time.ts";
import { getWeather } from "./get-weather.ts";
import { jobTool } from "./jobs/job-tool.ts";
import type { ShellSetup } from "./shell/setup.ts";
import { type ShellOptions, shellTool } from "./shell/shell.ts";

export function builtInTools(setup: ShellSetup, options: ShellOptions & { lineNumbers?: boolean }): Tool[] {
  return [
    readFileTool(options),
    searchFiles,
    writeFile,
    editFile,
    shellTool(setup, options),
    jobTool,
    getTime,
    addDuration,
    getWeather,
  ];
}

/** The same tools where only their definitions matter, as in an eval suite. */
export const BUILT_IN_TOOLS: readonly Tool[] = builtInTools(
  { workspace: "/", mode: "off", sandbox: async () => undefined },
  { each: true },
);
