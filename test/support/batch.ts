import { join } from "node:path";
import { onTestFinished } from "vitest";
import { success, textOf } from "../../src/contract/call.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { Batch } from "../../src/dispatch/batch.ts";
import { newDispatcher } from "../../src/dispatch/dispatcher.ts";
import { Activity } from "../../src/dispatch/other-conversations.ts";
import { BackgroundJobs } from "../../src/loop/background-jobs.ts";
import { History } from "../../src/loop/history.ts";
import { deniedPaths } from "../../src/policy/permissions.ts";
import { Policy } from "../../src/policy/policy.ts";
import { LIMITS, runProgram } from "../../src/program/program.ts";
import { Slots } from "../../src/schedule/slots.ts";
import { outputPaths } from "../../src/workspace/outputs.ts";
import { builtInTools } from "../../tools/built-in/index.ts";
import { shellSetup } from "../../tools/built-in/shell/shell.ts";
import { scratch } from "./sandbox.ts";

export const read = (path, more = {}) => ({ name: "read_file", input: { path, ...more } });
export const write = (path, content, more = {}) => ({ name: "write_file", input: { path, content, ...more } });
export const edit = (path, old_text, new_text, more = {}) => ({
  name: "edit_file",
  input: { path, old_text, new_text, ...more },
});
export const shell = (command, more = {}) => ({ name: "shell", input: { command, ...more } });
export const check = (command, more = {}) => shell(command, { access: "read", ...more });
export const search = (input) => ({ name: "search_files", input });
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Real batches in this process, with no model. `answer` plays the person at the gate; without it, all is approved. */
export function workbench({
  files,
  tools = [],
  strategy = "auto",
  concurrency = 32,
  permissions,
  answer,
  journal = NO_JOURNAL,
  sandbox = { mode: "off" },
  programLimits,
  subfolder = ".",
  top = scratch(files),
} = {}) {
  const root = join(top, subfolder);
  const outputFolder = join(scratch(), "output");
  const events = [];
  const gates = [];
  const approver = answer && {
    async ask(questions, signal) {
      gates.push(questions);
      const choices = await answer(questions, gates.length - 1, signal);
      return questions.flatMap(({ call }, index) => {
        const choice = Array.isArray(choices) ? choices[index] : choices;
        return choice ? { id: call.id, ...(typeof choice === "string" ? { choice } : choice) } : [];
      });
    },
  };
  const options = { workspace: root, mode: "auto", denied: deniedPaths(root, permissions ?? {}), ...sandbox };
  const setup = shellSetup(options, (text) => events.push({ type: "notice", text }));
  onTestFinished(() => setup.close());
  const builtIn = builtInTools(setup, { each: true });
  const dispatcher = newDispatcher({
    root,
    strategy,
    tools: () => [...builtIn, ...tools],
    runProgram: (code, context, dispatcher) => runProgram(code, context, dispatcher, { ...LIMITS, ...programLimits }),
    activity: new Activity(),
    slots: new Slots(() => concurrency),
    policy: new Policy({ root, outputFolder }, permissions ?? { yes: !answer }),
    approver: () => approver,
    journal,
    outputPath: outputPaths(outputFolder),
    emit: (event) => events.push(event),
  });
  return {
    root,
    top,
    gates,
    ...conversationOf(dispatcher, events),
    /** Another conversation on the same scheduler, with the same call ids. With a `title` it is a task. */
    conversation({ title = "", access = "write", ...more } = {}) {
      const own = [];
      const task = title ? { id: title, call: "d", number: 1, title, prompt: "", access } : undefined;
      return conversationOf(newDispatcher({ ...dispatcher, task, emit: (event) => own.push(event), ...more }), own);
    },
  };
}

function conversationOf(dispatcher, events) {
  const [first, second] = [new AbortController(), new AbortController()];
  const jobs = new BackgroundJobs(new History(), dispatcher.emit);
  onTestFinished(() => jobs.stopAll());
  const scope = { interrupted: first.signal, interruptedTwice: second.signal, failures: new Map(), jobs };
  let count = 0;
  const results = (calls) => new Batch(dispatcher, scope).finish(calls.map((call) => ({ id: `c${count++}`, ...call })));
  return {
    events,
    jobs,
    results,
    newBatch: () => new Batch(dispatcher, scope),
    /** Each result's text. That of an error opens with "! ". */
    run: async (...calls) => (await results(calls)).map((result) => (result.isError ? "! " : "") + textOf(result)),
    interrupt: () => (first.signal.aborted ? second : first).abort(),
    statusOf: (id) => events.findLast((event) => event.type === "call_state" && event.id === id)?.state.status,
  };
}

/** A tool whose input is its footprint and what it does. */
export function probe(name = "probe", more = {}) {
  const prepare = ({ footprint, run = () => {} }) => ({
    kind: "runnable",
    summary: "",
    footprint,
    run: async (context) => success(String((await run(context)) ?? "ok")),
  });
  return { name, description: "", inputSchema: { type: "object" }, origin: "test", touches: "", prepare, ...more };
}

export function latch() {
  let open: (value?: unknown) => void = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened, wait: () => opened };
}

/** A function whose calls all return only once `count` of them have begun. */
export function meeting(count) {
  const { open, opened } = latch();
  let arrived = 0;
  return () => {
    if (++arrived === count) open();
    return opened;
  };
}
