// An uncommitted change touches six areas. For each, the model reads the diff, runs the tests, and reads the file
// that the diff points to, where a finding is planted. Its answer lists the findings and the failing tests.
import type { Calls } from "../contestants.ts";
import { type Conversation, promptFor, textOf, times } from "../model.ts";
import type { Scenario, Task } from "./task.ts";

const AREAS = ["api", "auth", "billing", "search", "storage", "ui"];
const LINES_CHANGED = 200;

function source(area: string, factor: number): string {
  const line = (n: number): string => `export const rate${n} = (amount) => amount * ${factor};\n`;
  // The pointer stands in the middle, so that a diff which an agent has cut short does not lead to the finding.
  const pointer = factor === 1 ? "" : `// Used by ${area}/caller.mjs\n`;
  return times(LINES_CHANGED, line)
    .toSpliced(LINES_CHANGED / 2, 0, pointer)
    .join("");
}

const test = (area: string, expected: number): string => `import test from "node:test";
import { rate0 } from "./rates.mjs";
test("rates", () => { if (rate0(1) !== ${expected}) throw new Error("FAILING_${area}"); });
`;

function scenario(failingArea?: string): Scenario {
  const findings = [...AREAS.map((area) => `FINDING_${area}`), ...(failingArea ? [`FAILING_${failingArea}`] : [])];
  return {
    committed: Object.fromEntries(
      AREAS.flatMap((area) => [
        [`${area}/rates.mjs`, source(area, 1)],
        [`${area}/rates.test.mjs`, test(area, area === failingArea ? 1 : 2)],
        [`${area}/caller.mjs`, `// FINDING_${area}: this caller still expects the old rates.\n`],
      ]),
    ),
    files: Object.fromEntries(AREAS.map((area) => [`${area}/rates.mjs`, source(area, 2)])),
    isRight: ({ answer }) => answer === summary(findings.join(" ")),
  };
}

const summary = (seen: string): string =>
  [...new Set(seen.match(/(FINDING|FAILING)_[a-z]+/g))].sort().join(" ") || "I found nothing.";

function* review({ shell, read }: Calls, areas: readonly string[]): Conversation {
  const tests = shell(`node --test ${areas.map((area) => `${area}/rates.test.mjs`).join(" ")}`, "read");
  const diffsAndTests = textOf(yield [...areas.map((area) => shell(`git diff -- ${area}`, "read")), tests]);
  const callers = diffsAndTests.match(/(?<=Used by )[\w/]+\.mjs/g);
  if (!callers) return "I could not read the diff.";
  if (!/pass \d/.test(diffsAndTests)) return "The tests did not run.";
  return summary(`${diffsAndTests}\n${textOf(yield callers.map(read))}`);
}

function* findAreas({ shell }: Calls, reviewAll: (areas: string[]) => Conversation): Conversation {
  const changed = textOf(yield [shell("git diff --stat", "read")]);
  return yield* reviewAll(AREAS.filter((area) => changed.includes(`${area}/`)));
}

function* delegateReviews({ delegate }: Calls, areas: readonly string[]): Conversation {
  return summary(textOf(yield delegate(areas.map(promptFor), "read")));
}

export const REVIEW: Task = {
  forms: [
    {
      name: "One conversation",
      script: (calls) => ({ main: findAreas(calls, (areas) => review(calls, areas)) }),
    },
    {
      name: "A conversation for each area",
      families: ["ours", "claude"],
      script: (calls) => ({
        main: findAreas(calls, (areas) => delegateReviews(calls, areas)),
        ...Object.fromEntries(AREAS.map((area) => [area, review(calls, [area])])),
      }),
    },
  ],
  smooth: scenario(),
  faulty: [scenario("billing")],
};
