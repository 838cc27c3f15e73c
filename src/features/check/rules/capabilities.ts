import { EFFORTS } from "../../../contract/model.ts";
import { factsOf, modelNameIn } from "../../../model/models.ts";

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

/** Returns undefined for an unknown model, so that the rules that depend on the model are skipped. */
export function capabilitiesOf(model: string): Capabilities | undefined {
  const { thinkingTypes: thinking, contextWindow, unforceable } = factsOf(model);
  if (!thinking) return undefined;
  const version = Number(modelNameIn(model).split("-").slice(1).join("."));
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
