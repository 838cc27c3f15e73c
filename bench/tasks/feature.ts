// The model adds discounts to a cart in twelve replies: it reads, edits, tests, corrects, renames, formats and commits.
// Every agent gets the same replies.
import type { Calls } from "../contestants.ts";
import { anyFailed, type Conversation, textOf } from "../model.ts";
import { DONE, STOPPED, type Task } from "./task.ts";

const testFile = (imports: string, body: string): string =>
  `import assert from "node:assert";\nimport test from "node:test";\n${imports}\n\n${body}\n`;

const TOTAL = `export function total(lines) {
  const sum = lines.reduce((sum, { price, quantity }) => sum + price * quantity, 0);
  return toCents(sum);
}
`;
const TOTAL_WITH_CODE = `import { discountOf } from './discount.mjs';

export function total(lines, code) {
  const sum = lines.reduce((sum, { price, quantity }) => sum + price * quantity, 0);
  return toCents(sum - discountOf(sum, code));
}
`;

/** The formatter only turns single quotes into double ones, so that the benchmark has nothing to install. */
const PROJECT = {
  "package.json": JSON.stringify({ name: "shop", scripts: { test: "node --test test/", format: "node format.mjs" } }),
  "format.mjs": `import { readdirSync, readFileSync, writeFileSync } from "node:fs";
for (const path of ["src", "test"].flatMap((folder) => readdirSync(folder).map((name) => folder + "/" + name))) {
  const text = readFileSync(path, "utf8");
  if (text.includes("'")) writeFileSync(path, text.replaceAll("'", '"'));
}
`,
  "README.md": "# Shop\n\n`total(lines)` adds up a cart.\n",
  "src/util.mjs": "export const toCents = (amount) => Math.round(amount * 100) / 100;\n",
  "src/cart.mjs": `import { toCents } from "./util.mjs";

${TOTAL}`,
  "src/invoice.mjs": `import { toCents } from "./util.mjs";\n\nexport const tax = (amount) => toCents(amount / 10);\n`,
  "test/cart.test.mjs": testFile(
    'import { total } from "../src/cart.mjs";',
    'test("a total", () => assert.equal(total([{ price: 3, quantity: 4 }]), 12));',
  ),
};

const DISCOUNT = `import { toCents } from './util.mjs';

const PERCENT_OFF = { WELCOME: 10, SPRING: 25 };

export function discountOf(amount, code) {
  if (code === undefined) return 0;
  if (!(code in PERCENT_OFF)) throw new Error('There is no such code: ' + code);
  return toCents(amount * PERCENT_OFF[code]);
}
`;
const DISCOUNT_TEST = testFile(
  "import { total } from '../src/cart.mjs';",
  `const cart = [{ price: 20, quantity: 2 }];
test('a code takes its share off', () => assert.equal(total(cart, 'SPRING'), 30));
test('an unknown code is refused', () => assert.throws(() => total(cart, 'NONE')));`,
);

function* feature({ shell, read, write, edit }: Calls, commits: boolean): Conversation {
  const runTests = shell("npm test", "read");
  yield [shell("git log --oneline -3", "read"), shell("grep -rn total src test", "read")];
  yield ["src/cart.mjs", "src/util.mjs", "test/cart.test.mjs", "README.md"].map(read);
  const edited = yield [write("src/discount.mjs", DISCOUNT), edit("src/cart.mjs", TOTAL, TOTAL_WITH_CODE)];
  if (anyFailed(edited) || anyFailed(yield [write("test/discount.test.mjs", DISCOUNT_TEST)])) return STOPPED;
  if (!textOf(yield [runTests]).includes("-960 == 30")) return "The test did not fail as it should.";
  const steps = [
    [edit("src/discount.mjs", "amount * PERCENT_OFF[code]", "(amount * PERCENT_OFF[code]) / 100"), runTests],
    [edit("README.md", "adds up a cart.", "adds up a cart. `total(lines, code)` also takes a discount off.")],
    [shell("mv src/util.mjs src/money.mjs && sed -i 's/util.mjs/money.mjs/' src/*.mjs", "workspace-write")],
    [shell("npm run format", "workspace-write")],
    [runTests, shell("git status --short", "read")],
    ...(commits ? [[shell('git add src test README.md && git commit -qm "Add discount codes"')]] : []),
  ];
  for (const calls of steps) if (anyFailed(yield calls)) return STOPPED;
  return DONE;
}

export const FEATURE: Task = {
  forms: [{ name: "", script: (calls) => ({ main: feature(calls, true) }) }],
  smooth: {
    committed: PROJECT,
    isRight: ({ answer, git }) =>
      answer === DONE &&
      git("status", "--short") === "" &&
      git("show", "HEAD:src/discount.mjs").includes('"./money.mjs"'),
  },
  faulty: [
    {
      // The rename misses this file's import, so the last run of the tests fails.
      committed: {
        ...PROJECT,
        "test/util.test.mjs": testFile('import { toCents } from "../src/util.mjs";', "assert.equal(toCents(1), 1);"),
      },
      isRight: ({ answer, git }) => answer === STOPPED && git("log", "--format=%s") === "base\n",
    },
  ],
  undone: (calls) => ({ main: feature(calls, false) }),
  targets(scoreOf) {
    const ours = scoreOf("parallel-agent, answering `e`");
    return [
      { label: "Our questions for the feature", ratio: ours?.questions ?? Number.NaN, most: 2 },
      { label: "Files of the feature that our undo leaves changed", ratio: ours?.leftByUndo ?? Number.NaN, most: 0 },
      {
        label: "The feature's modelled time over Claude Code's, asking each time",
        ratio: (ours?.modelledMs ?? Number.NaN) / (scoreOf("Claude Code")?.modelledMs ?? Number.NaN),
        most: 0.5,
      },
    ];
  },
};
