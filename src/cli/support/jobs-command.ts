import type { AgentCore } from "../../agent/agent.ts";
import type { SlashCommand } from "../../contract/agent.ts";
import type { BackgroundJob } from "../../contract/background-job.ts";
import { keepStart } from "../../contract/shorten.ts";

/** `/jobs` lists the conversation's background jobs, and `/jobs stop` ends them. */
export function jobsCommand(agent: AgentCore): SlashCommand {
  return {
    name: "jobs",
    argument: "[stop N|all]",
    accepts: /^stop\s+([1-9]\d*|all)$/,
    description: "List the background jobs, or stop them",
    // Stopping a job is safe in mid-turn too: the model is told at its next request.
    onlyReports: true,
    async run(argument) {
      const { jobs } = agent;
      const [, which] = argument.split(/\s+/);
      if (!which) return jobs.all.map(describeJob).join("\n") || "No background jobs.";
      const chosen = which === "all" ? jobs.running : [jobs.get(Number(which))];
      await Promise.all(chosen.map(({ process }) => process.stop()));
      return chosen.map(describeJob).join("\n") || "No job is running.";
    },
  };
}

function describeJob({ id, process: { command, ending, lastLine } }: BackgroundJob): string {
  const title = `Job ${id} ${ending?.how ?? "is running"}: ${keepStart(command.replace(/\s+/g, " "), 200)}`;
  return lastLine ? `${title}\n  ${keepStart(lastLine, 200)}` : title;
}
