import { type Context, createContext, Script } from "node:vm";

let runner: { script: Script; context: Context } | undefined;

/**
 * Runs synchronous work, and throws `ERR_SCRIPT_EXECUTION_TIMEOUT` if it takes longer than `ms`. A timer could not do
 * this, because it cannot interrupt a regular expression that backtracks.
 */
export function withTimeLimit<T>(ms: number, work: () => T): T {
  runner ??= { script: new Script("work()"), context: createContext() };
  runner.context.work = work;
  return runner.script.runInContext(runner.context, { timeout: ms });
}
