// The model converts 100 files from CP949 to UTF-8, and removes the originals only if every one was converted.
import iconv from "iconv-lite";
import type { ScriptedCall } from "../../fixtures/server/index.ts";
import { type Calls, each } from "../contestants.ts";
import { anyFailed, type Conversation, textOf, times } from "../model.ts";
import { DONE, type Scenario, STOPPED, type Task } from "./task.ts";

const NAMES = times(100, (n) => `orders-${n + 1}.csv`);
const textIn = (name: string): string => `파일,상품,수량\n${`${name},사과,3\n`.repeat(500)}`;
const NOT_CP949 = Buffer.from([0xff, 0xff]);

function scenario(damaged?: string): Scenario {
  const bytesOf = (name: string): Buffer => (name === damaged ? NOT_CP949 : iconv.encode(textIn(name), "cp949"));
  return {
    files: Object.fromEntries(NAMES.map((name) => [`old/${name}`, bytesOf(name)])),
    isRight({ answer, file }) {
      const converted = NAMES.every((name) => name === damaged || file(`new/${name}`) === textIn(name));
      const originals = NAMES.filter((name) => file(`old/${name}`) !== undefined).length;
      return converted && (damaged ? answer === STOPPED && originals === 100 : answer === DONE && originals === 0);
    },
  };
}

function* convert({ shell }: Calls, convertAll: (names: string[]) => ScriptedCall[]): Conversation {
  const names = textOf(yield [shell("ls old", "read")]).match(/orders-\d+\.csv/g);
  if (!names) return "I could not list the files.";
  return anyFailed(yield convertAll(names)) ? STOPPED : DONE;
}

const CONVERT_ONE = 'iconv -f CP949 -t UTF-8 "old/$1" > "new/$1"';
const SHELL_LINE = `mkdir new && ls old | xargs -P 8 -n 1 sh -c '${CONVERT_ONE}' sh && rm -r old`;

export const CONVERT: Task = {
  title: "Convert 100 files",
  forms: [
    {
      name: "`xargs -P 8 && rm`",
      script: (calls) => ({ main: convert(calls, () => [calls.shell(SHELL_LINE)]) }),
    },
    {
      name: "`each`, then `rm`, in one reply",
      families: ["ours"],
      script: (calls) => ({
        main: convert(calls, (names) => [calls.shell("mkdir new"), each(CONVERT_ONE, names), calls.shell("rm -r old")]),
      }),
    },
  ],
  smooth: scenario(),
  faulty: [scenario("orders-37.csv")],
};
