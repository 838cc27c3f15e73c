import type Anthropic from "@anthropic-ai/sdk";
import { callCapacity } from "../../tools/process/descriptors.ts";
import type { Emit } from "../contract/event.ts";
import type { Approver } from "../contract/gate.ts";
import type { PrefixBasis } from "../contract/journal.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { History } from "../loop/history.ts";
import { namesWorkspace, systemPrompt } from "../loop/system.ts";
import type { Setup } from "../loop/turn.ts";
import { createClient } from "../model/client.ts";
import { requestOptions } from "../model/options.ts";
import { streamingModel } from "../model/streaming.ts";
import { Policy } from "../policy/policy.ts";
import { Order } from "../schedule/order.ts";
import { Slots } from "../schedule/slots.ts";
import type { Session } from "../session/session.ts";
import { Outputs } from "../workspace/outputs.ts";
import { type Offer, openOffer } from "./offer.ts";
import { projectNotes } from "./project-notes.ts";
import { contextWindowOf, type Settings } from "./settings.ts";

/** What all the conversations of one process share. */
export interface Runtime {
  readonly settings: Settings;
  readonly client: Anthropic;
  readonly offer: Offer;
  readonly order: Order;
  readonly slots: Slots;
  readonly emit: Emit;
  approver?: Approver;
}

export async function openRuntime(settings: Settings, emit: Emit): Promise<Runtime> {
  const client = createClient(settings);
  const slots = new Slots(() => (settings.choices.parallel ? Math.min(settings.concurrency, callCapacity()) : 1));
  return { settings, client, offer: await openOffer(settings, emit), order: new Order(), slots, emit };
}

/** With a policy of its own, so that "always allow" ends with the session. */
export function dispatcherFor(
  runtime: Runtime,
  { journal, outputFolder }: Pick<Session, "journal" | "outputFolder">,
): Dispatcher {
  const { settings, offer, order, slots, emit } = runtime;
  const { root, strategy, permissions } = settings;
  const policy = new Policy({ root, outputFolder, toolFiles: offer.files }, permissions);
  const outputs = new Outputs(outputFolder);
  return {
    root,
    strategy,
    tools: offer.tools,
    order,
    slots,
    policy,
    approver: () => runtime.approver,
    journal,
    outputs,
    emit,
  };
}

export function setupFor({ settings, client, offer }: Runtime, dispatcher: Dispatcher, history: History): Setup {
  const { root, flags, config } = settings;
  return {
    history,
    dispatcher,
    model: streamingModel(client, config.prices),
    options: (isFirst) => requestOptions(settings.choices, isFirst),
    contextWindow: () => contextWindowOf(settings),
    maxTurns: flags.maxTurns,
    async prefix(signal) {
      const basis = basisOf(settings, history.basis);
      // Rendered anew, it could differ by an edited AGENTS.md, and cost the cache and the model's thinking.
      const system =
        JSON.stringify(basis) === JSON.stringify(history.basis) && namesWorkspace(history.prefix.system, root)
          ? history.prefix.system
          : systemPrompt(basis, root, basis.project ? await projectNotes(dispatcher, signal) : undefined);
      return { basis, prefix: { system, tools: await offer.definitions(signal) } };
    },
  };
}

function basisOf({ choices, strategy, flags }: Settings, stored: PrefixBasis | undefined): PrefixBasis {
  return {
    batching: !choices.parallel ? "off" : strategy === "parallel" ? "independent" : "ordered",
    instructions: flags.system ?? stored?.instructions ?? "",
    project: flags.project !== false && stored?.project !== false,
  };
}
