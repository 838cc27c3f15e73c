// The demo's last scene: the model refunds the late orders of a shop from one program.
import { setTimeout as sleep } from "node:timers/promises";
import { call, type Script } from "../../../fixtures/server/index.ts";
import { openShop, refundProgram, type ShopTool } from "../../../fixtures/shop/shop.mjs";
import { checkInput, summaryOf } from "../../../tools/sources/common/input.ts";
import { success } from "../../contract/call.ts";
import { key } from "../../contract/footprint.ts";
import type { Tool } from "../../contract/tool.ts";
import { validatorFor } from "../../schema/validator.ts";

/** Stands for the time that a real shop's API takes. */
const CALL_MS = 15;

export function bulkJob(): { prompt: string; script: Script; tools: Tool[] } {
  const { tools, refunds, lateOrders } = openShop();
  const program = {
    text: "That takes a call for each shipment and each refund, so I'll make them from a program.",
    calls: [call("run_program", { code: refundProgram("") })],
  };
  const report = (): string => `Refunded ${refunds.size} of the ${lateOrders.length} late orders.`;
  return {
    prompt: "Among our 150 orders, refund 10% of each that came more than 7 days late.",
    script: [program, report],
    tools: tools.map(toolOf),
  };
}

function toolOf({ name, description, inputSchema, readOnly, run }: ShopTool): Tool {
  const validate = validatorFor(inputSchema);
  return {
    ...{ name, description, inputSchema },
    origin: "demo",
    touches: readOnly ? "reads shop" : "writes shop",
    prepare(raw) {
      const input = checkInput(name, raw, validate);
      return {
        kind: "runnable",
        summary: summaryOf(input, inputSchema),
        footprint: { [readOnly ? "reads" : "writes"]: [key("shop")] },
        run: async () => success(JSON.stringify(await sleep(CALL_MS).then(() => run(input)))),
      };
    },
  };
}
