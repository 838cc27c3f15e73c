import { EFFORTS } from "../../../contract/model.ts";
import { factsOf } from "../../../model/models.ts";

/** What a model accepts in a request. */
export interface Capabilities {
  readonly thinking: readonly string[];
  readonly efforts: readonly string[];
  readonly maxOutputTokens: number;
  readonly contextWindow: number;
  readonly forceable: boolean;
  readonly sampling: boolean;
  readonly prefill: boolean;
  readonly toolsets: boolean;
}

const THINKING: [RegExp, string[]][] = [
  [/^haiku-4-5$/, ["enabled", "disabled"]],
  [/^(opus|sonnet)-4-6$/, ["adaptive", "enabled", "disabled"]],
  [/^(opus-4-[78]|opus-5|sonnet-5|haiku-5-5)$/, ["adaptive", "disabled"]],
  [/^sonnet-5-5$/, ["adaptive", "between_tools"]],
  [/^(opus-5-[56]|sonnet-5-6|fable-5(-[12])?)$/, ["adaptive"]],
];

/** Returns undefined for an unknown model, so that the rules that depend on the model are skipped. */
export function capabilitiesOf(model: string): Capabilities | undefined {
  const [, name = "", major, minor = 0] = /^claude-([a-z]+-(\d)(?:-(\d))?)(?:-\d{8})?$/.exec(model) ?? [];
  const thinking = THINKING.find(([names]) => names.test(name))?.[1];
  if (!thinking) return undefined;
  const version = Number(`${major}.${minor}`);
  const { contextWindow, unforceable } = factsOf(model);
  return {
    thinking,
    efforts: version < 4.6 ? [] : EFFORTS.filter((effort) => effort !== "xhigh" || version > 4.6),
    maxOutputTokens: version < 4.6 ? 64_000 : 128_000,
    contextWindow,
    forceable: !unforceable,
    sampling: version < 4.7,
    prefill: version < 4.6,
    toolsets: version >= 4.8,
  };
}
