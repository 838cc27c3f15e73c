import type { Tool } from "../src/contract/tool.ts";
import { addDuration } from "./add-duration.ts";
import { editFile } from "./files/edit-file.ts";
import { readFile } from "./files/read-file.ts";
import { searchFiles } from "./files/search-files.ts";
import { writeFile } from "./files/write-file.ts";
import { getTime } from "./get-time.ts";
import { getWeather } from "./get-weather.ts";
import { shell } from "./shell/shell.ts";

export const BUILT_IN_TOOLS: readonly Tool[] = [
  readFile,
  searchFiles,
  writeFile,
  editFile,
  shell,
  getTime,
  addDuration,
  getWeather,
];
