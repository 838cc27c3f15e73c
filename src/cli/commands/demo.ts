import chalk from "chalk";
import { demoScript, FORMAT_LINES, PROMPT } from "../../../fixtures/demo/script.ts";
import type { Script } from "../../../fixtures/server/index.ts";
import type { AgentOptions } from "../../agent/options.ts";
import type { Agent } from "../../contract/agent.ts";
import { isProgram } from "../../contract/call.ts";
import { bulkJob, filesChangedBy, inSampleProject, measure, sandboxObstacle } from "../../features/demo/demo.ts";
import { statusLines } from "../../terminal/print/status.ts";
import { visible } from "../../terminal/text/visible.ts";
import { handleInterrupts } from "../support/exit.ts";
import { print } from "../support/output.ts";

export async function demo(): Promise<void> {
  const hasTerminal = Boolean(process.stdin.isTTY && process.stdout.isTTY);
  print(`${chalk.bold("parallel-agent demo.")} The model is scripted, so there is no key and no network.`);
  print("The loop, the tools and the approvals are real, and work on a temporary sample project.");
  const obstacle = await sandboxObstacle();
  const sandbox = obstacle ? "trust" : "auto";
  if (obstacle) {
    const why = `There is no sandbox here, because ${visible(obstacle.reason)}.`;
    print(`${why} So the checks ask too, and overlap as under --sandbox trust.\n`);
  } else print("The checks run in a sandbox, so only the edits and the build ask.\n");

  if (!(await play(PROMPT, demoScript({ paced: hasTerminal }), { sandbox }, hasTerminal))) return;

  printHeading("The same 3 edits, build and 4 checks under each strategy, measured now:");
  for (const strategy of ["sequential", "parallel", "auto"] as const) {
    const like = { sequential: "(for loop)", parallel: "(Promise.all)", auto: "(our default)" }[strategy];
    const { ms, isRight, counts } = await measure(strategy, sandbox);
    const verdict = isRight ? chalk.green("right") : chalk.red("WRONG");
    print(`  ${strategy.padEnd(10)} ${like.padEnd(13)} ${(ms / 1000).toFixed(2)} s  ${verdict}  ${counts}`);
  }
  // Only Linux has the overlay that these commands need.
  if (!obstacle && process.platform === "linux") {
    printHeading("With --accept-edits, commands like these do not ask, and land whole or not at all:");
    for (const line of FORMAT_LINES) {
      const changed = await filesChangedBy(line);
      print(`  ${line.padEnd(48)}changed ${changed.join(", ") || "nothing"}`);
    }
  }

  printHeading("Bulk work: one reply makes all the calls from a program, and one question lists every write.");
  const { prompt, script, tools } = bulkJob();
  if (!(await play(prompt, script, { tools, sandbox }, hasTerminal))) return;
  print("\nNext: export ANTHROPIC_API_KEY=sk-ant-... and run `npx parallel-agent chat`.");
}

/** Shows one turn of a real agent. Resolves to false if the user interrupted it. */
async function play(prompt: string, script: Script, options: AgentOptions, hasTerminal: boolean): Promise<boolean> {
  const outcome = await inSampleProject(script, options, async (agent) => {
    const screen = hasTerminal
      ? (await import("../../terminal/ui/watch.ts")).watch(agent, { output: process.stdout, show: "all" })
      : narrate(agent);
    handleInterrupts(() => agent.interrupt());
    const outcome = await agent.send(prompt);
    handleInterrupts(undefined);
    await screen?.close();
    return outcome;
  });
  if (outcome.status === "interrupted") return false;
  if (outcome.status !== "finished") throw new Error(outcome.message);
  return true;
}

const printHeading = (text: string): void => print(`\n${chalk.bold(text)}`);

const MAX_LISTED = 8;

/** Without a terminal: the same story as plain lines, with the gate answered by the demo. */
function narrate(agent: Agent): undefined {
  const programs: string[] = [];
  const status = statusLines((line) => process.stdout.write(`  ${line}`));
  let words = "";
  agent.subscribe((event, at) => {
    // The question has listed a program's writes, so their lines would only repeat it.
    const isOfProgram = event.type === "call_state" && programs.some((id) => event.id.startsWith(`${id}.`));
    if (event.type === "call" && isProgram(event.call)) programs.push(event.call.id);
    if (!isOfProgram) status(event, at);
    if (event.type === "user") print(`> ${event.text}`);
    else if (event.type === "text") words += event.text;
    else if (words && (event.type === "composing" || event.type === "reply")) {
      print(`\nScripted model: ${visible(words)}`);
      words = "";
    }
  });
  agent.setApprover({
    async ask(questions) {
      print("  The agent asks for approval of:");
      for (const { call, preview } of questions.slice(0, MAX_LISTED)) {
        const changed = preview.kind === "diff" ? preview.hunks.split("\n").filter((line) => /^[+-]/.test(line)) : [];
        print(visible([`    ${call.name} ${call.summary}`, ...changed].join("\n      ")));
      }
      if (questions.length > MAX_LISTED) print(`    and ${questions.length - MAX_LISTED} more`);
      print("  There is no terminal, so the demo approves them itself.");
      return questions.map(({ call }) => ({ id: call.id, choice: "approve" }));
    },
  });
}
