// Runs the bundled program through V8's code cache, which spares it a third of its start-up time.
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { attempt } from "../contract/errors.ts";
import { cacheFolder, PRIVATE_FILE, PRIVATE_FOLDER } from "../workspace/folders.ts";

/** Set by the build. V8 checks only the length of the source that a cache was made from. */
declare const PROGRAM_DIGEST: string;

// A cache holds the functions that had run when it was saved, so each way of using the program keeps its own.
const [command = "chat", ...rest] = process.argv.slice(2);
const use = ["chat", "run", "map"].includes(command) && !rest.includes("--help") ? command : "other";
const cachePath = join(cacheFolder(), `${use}-${process.version}-${process.arch}.v8`);

const filename = join(__dirname, "main.js");
const cachedData = attempt(readCache);
const script = new Script(readFileSync(filename, "utf8"), { filename, cachedData });
// A run that failed has compiled too little of the program to make a useful cache.
if (!cachedData || script.cachedDataRejected) process.on("exit", (code) => code !== 1 && code !== 2 && saveCache());
skipWasmOptimization();
script.runInThisContext()(require, pathToFileURL(filename).href);

/**
 * The HTTP parser behind `fetch` is WebAssembly. Node 20 optimizes it in the background and waits for that before it
 * exits, which adds 140 ms to a short run. Later versions do not wait.
 */
function skipWasmOptimization(): void {
  if (!process.version.startsWith("v20.")) return;
  setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
  // The code cache is saved at exit, and V8 accepts it only in a process that starts with the same flags.
  process.prependListener("exit", () => setFlagsFromString("--wasm-tier-up --wasm-dynamic-tiering"));
}

function readCache(): Buffer | undefined {
  const bytes = readFileSync(cachePath);
  const isOfThisBuild = bytes.toString("latin1", 0, PROGRAM_DIGEST.length) === PROGRAM_DIGEST;
  return isOfThisBuild ? bytes.subarray(PROGRAM_DIGEST.length) : undefined;
}

function saveCache(): void {
  const temporary = `${cachePath}.${process.pid}`;
  try {
    mkdirSync(cacheFolder(), { recursive: true, mode: PRIVATE_FOLDER });
    const bytes = Buffer.concat([Buffer.from(PROGRAM_DIGEST), script.createCachedData()]);
    writeFileSync(temporary, bytes, { mode: PRIVATE_FILE, flush: true });
    renameSync(temporary, cachePath);
  } catch {
    // Without a cache the program only starts more slowly. A part of one would take up the last room on a full disk.
    attempt(() => rmSync(temporary));
  }
}
