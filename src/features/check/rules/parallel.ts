import { type Fields, fieldsOf, isRecord, listOf } from "../../../contract/json.ts";
import type { Findings } from "./findings.ts";
import { blocksOf, type SavedMessage, textIn } from "./saved-message.ts";

const FLAG = "disable_parallel_tool_use";
const ASKS_FOR_BATCHING =
  /parallel(?!-agent)|simultaneous|concurrent|\bbatch(ed|ing)?\b|(calls?|tools?)\b[^.]{0,60}\b(at once|at the same time|together|(one|single|same) (reply|response|run|message))|병렬|동시에|한\s?(꺼)?번에/i;
const SENTENCE = "When several tool calls do not depend on each other, make them all in the same reply.";

/** Checks that `disable_parallel_tool_use` is in the right place, and has the value that the author wants. */
export function checkParallelFlag(body: Fields, wantsParallel: boolean, found: Findings): void {
  if (typeof body.tool_choice === "string" && /^(auto|any|none)$/.test(body.tool_choice)) {
    found.fix("tool-choice", "tool_choice", "tool_choice cannot be a string.", `Use {"type": "${body.tool_choice}"}.`);
    body.tool_choice = { type: body.tool_choice };
  }
  const holders: [string, Fields][] = [
    ["", body],
    ...["output_config", "thinking", "metadata"].map((name): [string, Fields] => [`${name}.`, fieldsOf(body[name])]),
    ...listOf(body.tools).map((tool, index): [string, Fields] => [`tools[${index}].`, fieldsOf(tool)]),
  ];
  for (const [path, holder] of holders) {
    for (const name of [FLAG, "parallel_tool_calls"].filter((it) => it in holder)) {
      const disables = holder[name] === (name === FLAG);
      const repair = disables
        ? `Write tool_choice: {"type": "auto", "${FLAG}": true}.`
        : "Remove it: parallel calls are the default.";
      found.fix(
        "misplaced-disable-parallel",
        path + name,
        `The API takes no ${name} here; the switch is ${FLAG}, inside tool_choice.`,
        repair,
      );
      delete holder[name];
      const choice = body.tool_choice ?? { type: "auto" };
      if (disables && isRecord(choice) && choice.type !== "none") body.tool_choice = { ...choice, [FLAG]: true };
    }
  }

  const choice = fieldsOf(body.tool_choice);
  const place = `tool_choice.${FLAG}`;
  if (FLAG in choice && choice.type === undefined) {
    found.fix("tool-choice", "tool_choice", "tool_choice has no type.", 'Add "type": "auto".');
    choice.type = "auto";
  }
  if (FLAG in choice && choice.type === "none") {
    found.fix("misplaced-disable-parallel", place, `A tool choice of type none takes no ${FLAG}.`, "Remove it.");
    delete choice[FLAG];
  }
  if (choice[FLAG] === true && wantsParallel) {
    found.warning(
      "parallel-disabled",
      place,
      "Parallel calls are turned off: a reply has one call at most.",
      "Remove it. If it is meant, check with --disable-parallel.",
    );
  } else if (choice[FLAG] !== true && choice.type !== "none" && !wantsParallel && listOf(body.tools).length > 0) {
    found.warning(
      "parallel-enabled",
      "tool_choice",
      "Parallel calls are not turned off.",
      `Set "${FLAG}": true inside tool_choice.`,
    );
  }
}

/** This only gives a note, because a keyword search cannot prove that the prompt does not ask for batching. */
export function checkAsksForBatching(body: Fields, messages: readonly SavedMessage[], found: Findings): void {
  const choice = fieldsOf(body.tool_choice);
  if (listOf(body.tools).length === 0 || choice[FLAG] === true || choice.type === "none") return;
  const words = blocksOf(messages.filter(({ role }) => role !== "assistant")).map(({ fields }) => fields);
  if (ASKS_FOR_BATCHING.test(`${textIn(body.system)}\n${textIn(words)}`)) return;
  found.note(
    "no-batching-prompt",
    "system",
    "No English or Korean words in the prompt ask for independent calls in one reply.",
    `For new conversations, add to the system prompt: "${SENTENCE}"`,
  );
}
