import { OURS } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { times } from "./model.ts";
import { takeTurns } from "./rounds.ts";
import { median, milliseconds, type Report, table, whole } from "./table.ts";

const MOST_ADDED_MS = 20;
const MOST_BYTES = 11_000;

const SENTENCE = "Use it when the user asks to convert, merge or check such files, or names one of them. ".repeat(3);
/** Published skills write their descriptions in these three ways. */
const DESCRIPTIONS = [SENTENCE, JSON.stringify(SENTENCE), `>-\n  ${SENTENCE}`];

const FIFTY_SKILLS = Object.fromEntries(
  times(50, (n) => [
    `.claude/skills/skill-${n}/SKILL.md`,
    `---\nname: skill-${n}\ndescription: ${DESCRIPTIONS[n % 3]}\n---\n\n${"- One step of the work.\n".repeat(300)}`,
  ]),
);

/** What fifty skills of 7 kB each add to the time from the start to the first request. */
export async function measureSkills(): Promise<Report> {
  const projects = [
    { name: "No skills", committed: {} },
    { name: "50 skills", committed: FIFTY_SKILLS },
  ];
  const outcomes = await takeTurns(
    projects,
    () => 15,
    ({ committed }) => runHeat(OURS, { committed, script: () => [] }),
  );
  const starts = outcomes.map((rounds) => median(rounds.map((it) => it.toFirstRequestMs)));
  const sizes = outcomes.map((rounds) => median(rounds.map((it) => it.firstRequestBytes)));
  const [without = Number.NaN, withSkills = Number.NaN] = starts;
  const rows = [
    ["From start to the first request", ...starts.map(milliseconds)],
    ["Bytes in the first request", ...sizes.map(whole)],
  ];
  return {
    tables: [table(["Measured", ...projects.map(({ name }) => name)], rows)],
    targets: [
      { label: "What 50 skills add to the start, over 20 ms", ratio: (withSkills - without) / MOST_ADDED_MS, most: 1 },
      { label: "The first request with no skills, over 11 KB", ratio: (sizes[0] ?? Number.NaN) / MOST_BYTES, most: 1 },
    ],
  };
}
