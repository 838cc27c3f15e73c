// A test fails. The model runs it, reads the code, fixes it, and commits only if the tests then pass.
import type { ScriptedCall } from "../../fixtures/server/index.ts";
import type { Calls } from "../contestants.ts";
import { anyFailed, type Conversation, textOf } from "../model.ts";
import { DONE, STOPPED, type Task } from "./task.ts";

const [SOURCE, TEST] = ["src/cart.mjs", "test/cart.test.mjs"];
const [BUG, FIX] = ["price + quantity", "price * quantity"];
const COMMIT = 'git commit -qam "Multiply the price by the quantity"';

const project = (...assertions: string[]) => ({
  "package.json": JSON.stringify({ name: "shop", scripts: { test: `node --test ${TEST}` } }),
  [SOURCE]: `export const total = (price, quantity) => ${BUG};\n`,
  [TEST]: `import assert from "node:assert";
import test from "node:test";
import { total } from "../${SOURCE}";
test("the total of a line", () => { ${assertions.join(" ")} });
`,
});
const MULTIPLIES = "assert.equal(total(3, 4), 12);";
/** The fix is not enough for this assertion, so the tests still fail after it. */
const ROUNDS_TO_CENTS = "assert.equal(total(1.1, 3), 3.3);";

function* fix({ shell, read }: Calls, fixTestAndCommit: ScriptedCall[]): Conversation {
  const failure = yield [shell("npm test", "read")];
  if (!textOf(failure).includes("7 == 12")) return "The test did not fail as it should.";
  const code = yield [read(SOURCE), read(TEST)];
  if (!textOf(code).includes(BUG)) return "I could not read the code.";
  return anyFailed(yield fixTestAndCommit) ? STOPPED : DONE;
}

export const FIX_AND_COMMIT: Task = {
  title: "Fix a failing test and commit",
  forms: [
    {
      name: "Edit, test and commit in one reply",
      families: ["ours"],
      script: (calls) => ({
        main: fix(calls, [calls.edit(SOURCE, BUG, FIX), calls.shell("npm test", "read"), calls.shell(COMMIT)]),
      }),
    },
    {
      // With separate calls, the peers would commit after a failed test or need another reply.
      name: "`sed && npm test && git commit`",
      families: ["sdk", "pi", "claude"],
      script: (calls) => ({
        main: fix(calls, [calls.shell(`sed -i 's/${BUG}/${FIX}/' ${SOURCE} && npm test && ${COMMIT}`)]),
      }),
    },
  ],
  smooth: {
    committed: project(MULTIPLIES),
    isRight: ({ answer, git }) => answer === DONE && git("show", `HEAD:${SOURCE}`).includes(FIX),
  },
  faulty: [
    {
      committed: project(MULTIPLIES, ROUNDS_TO_CENTS),
      isRight: ({ answer, git, file }) =>
        answer === STOPPED && !!file(SOURCE)?.includes(FIX) && git("log", "--format=%s") === "base\n",
    },
  ],
};
