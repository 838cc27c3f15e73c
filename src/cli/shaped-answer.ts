import type { Outcome } from "../contract/event.ts";
import type { LiveAgent } from "./agent.ts";
import {
  applySchema,
  askInWords,
  checkAnswer,
  MOST_REPAIRS,
  mismatchMessage,
  repairRequest,
  type UserSchema,
} from "./shape.ts";

/** Runs a turn, and the repairs that its answer needs. If it finishes, its text is JSON that satisfies the schema. */
export async function sendShaped(agent: LiveAgent, schema: UserSchema, text: string, data?: string): Promise<Outcome> {
  const shape = applySchema(agent.runtime, schema);
  const { emit, settings } = agent.runtime;
  const { maxTurns = Infinity } = settings.flags;
  let replies = 0;
  agent.subscribe(({ type }) => type === "reply" && replies++);

  let outcome = await agent.send(shape.isEnforced ? text : `${text}\n\n${askInWords(shape)}`, data);
  // A tool that is forced again for a repair would act twice.
  if (settings.choices.toolChoice !== "none") settings.choices = { ...settings.choices, toolChoice: undefined };
  const { sources } = outcome.status === "finished" ? outcome : { sources: [] };
  for (let repairs = 0; outcome.status === "finished"; repairs++) {
    const checked = checkAnswer(shape, agent.session.history.messages);
    if ("json" in checked) return { ...outcome, text: checked.json, sources };
    const message = mismatchMessage(checked.faults);
    if (repairs === MOST_REPAIRS || replies >= maxTurns)
      return { status: "unfinished", stopReason: "schema_mismatch", text: outcome.text, message };
    emit({ type: "notice", level: "info", text: `${message} Asking for a repair.` });
    outcome = await agent.send(repairRequest(checked.faults));
  }
  return outcome;
}
