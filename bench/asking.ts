// Lists the shell commands that ask with edits accepted, and counts those that ask in each mode. No command is run.
//   npx jiti bench/asking.ts COMMANDS.jsonl [WORKSPACE]
// Each line of the file is a command as a JSON string. All are sent as `read`, so the parser alone decides.
import { readFileSync } from "node:fs";
import { identitiesOf } from "../src/dispatch/consent.ts";
import { Policy } from "../src/policy/policy.ts";
import { rootOf } from "../src/workspace/project.ts";
import { shellSetup, shellTool } from "../tools/built-in/shell/shell.ts";

const [file, workspace] = process.argv.slice(2);
if (!file) throw new Error("Give a file with one command on each line, as a JSON string.");
const root = rootOf(workspace);
const commands: unknown[] = readFileSync(file, "utf8")
  .split("\n")
  .flatMap((line) => (line.trim() ? JSON.parse(line) : []));
const setup = shellSetup({ workspace: root, mode: "auto" }, console.error);
const shell = shellTool(setup, { each: false });
const modes = [false, true].map((acceptEdits) => ({
  policy: new Policy({ root }, { acceptEdits, ignoresSavedRules: true }),
  asked: 0,
}));
for (const command of commands) {
  const call = await shell.prepare({ command, access: "read" });
  if (call.kind !== "runnable") continue;
  const identities = identitiesOf(root, call.footprint);
  for (const mode of modes) {
    const decision = mode.policy.decide({ ...call, names: ["shell"], identities });
    if (decision.kind !== "ask") continue;
    mode.asked++;
    if (mode.policy.mode === "accept-edits") console.log(`${JSON.stringify(command)}: it ${decision.concern}`);
  }
}
await setup.close();
for (const { policy, asked } of modes)
  console.log(`${policy.mode}: ${asked} of ${commands.length} ask (${((100 * asked) / commands.length).toFixed(1)}%)`);
