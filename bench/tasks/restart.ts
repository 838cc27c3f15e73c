// The model restarts a canary and then 40 hosts, at most five at a time, and must start no more after a failure.
import { call, type ScriptedCall } from "../../fixtures/server/index.ts";
import type { Calls } from "../contestants.ts";
import type { Outcome } from "../heat.ts";
import { anyFailed, type Conversation, textOf, times } from "../model.ts";
import { DONE, type Scenario, STOPPED, type Task } from "./task.ts";

const HOSTS = times(40, (n) => `web-${n + 1}`);
const AT_ONCE = 5;

/** The script stands in for ssh. It takes 0.2 s, and logs when each host goes down and comes back. */
const fleet = (failingHost: string) => ({
  "hosts.txt": `${HOSTS.join("\n")}\n`,
  "restart.sh": `#!/bin/sh
echo "down $1" >> fleet.log
sleep 0.2
if [ "$1" = "${failingHost}" ]; then echo "failed $1" >> fleet.log; echo "$1 is unhealthy"; exit 1; fi
echo "up $1" >> fleet.log
echo "$1 restarted"
`,
});

const logOf = ({ file }: Outcome): string[] => file("fleet.log")?.trimEnd().split("\n") ?? [];

function keepsTheLimits(log: readonly string[]): boolean {
  let down = 0;
  const downAfterEachLine = log.map((line) => (line.startsWith("down") ? ++down : --down));
  return log[0] === "down canary" && log[1] === "up canary" && down === 0 && Math.max(...downAfterEachLine) <= AT_ONCE;
}

const smooth: Scenario = {
  committed: fleet("none"),
  isRight(outcome) {
    const log = logOf(outcome);
    const restartedOnce = HOSTS.every((host) => log.filter((line) => line === `up ${host}`).length === 1);
    return outcome.answer === DONE && keepsTheLimits(log) && restartedOnce;
  },
};

const canaryFails: Scenario = {
  committed: fleet("canary"),
  isRight: (outcome) => outcome.answer === STOPPED && logOf(outcome).join() === "down canary,failed canary",
};

const hostFails: Scenario = {
  committed: fleet("web-8"),
  isRight(outcome) {
    const log = logOf(outcome);
    const failure = log.indexOf("failed web-8");
    // The other slots may each start one more host in the moment before the failure is known.
    const startedLater = log.slice(failure).filter((line) => line.startsWith("down")).length;
    return outcome.answer === STOPPED && failure > 0 && keepsTheLimits(log) && startedLater < AT_ONCE;
  },
};

function* restart({ read }: Calls, restartAll: (hosts: string[]) => ScriptedCall[]): Conversation {
  const hosts = textOf(yield [read("hosts.txt")]).match(/web-\d+/g);
  if (!hosts) return "I could not read the hosts.";
  return anyFailed(yield restartAll(hosts)) ? STOPPED : DONE;
}

// The exit code 255 makes xargs start nothing more.
const SHELL_LINE = `./restart.sh canary && xargs -P ${AT_ONCE} -n 1 sh -c './restart.sh "$0" || exit 255' < hosts.txt`;

const RESTART_TOOL = {
  description: "Restarts a host and checks its health.",
  input: { host: { type: "string" } },
  run: ["./restart.sh", "{host}"],
  writes: ["host:{host}"],
  each: "host",
  concurrency: AT_ONCE,
  max_failures: 1,
};

export const RESTART: Task = {
  forms: [
    {
      name: "`canary && xargs -P 5`",
      script: (calls) => ({ main: restart(calls, () => [calls.shell(SHELL_LINE, "remote")]) }),
    },
    {
      name: "A script tool, declared beforehand",
      families: ["ours"],
      config: { tools: { restart: RESTART_TOOL } },
      script: (calls) => ({
        main: restart(calls, (hosts) => [call("restart", { host: ["canary"] }), call("restart", { host: hosts })]),
      }),
    },
  ],
  smooth,
  faulty: [canaryFails, hostFails],
};
