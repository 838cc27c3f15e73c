// The model refunds a tenth of each order that came more than 7 days late, among the 150 orders of an MCP server.
import { fileURLToPath } from "node:url";
import { call, type ReceivedResult } from "../../fixtures/server/index.ts";
import { openShop, refundProgram } from "../../fixtures/shop/shop.mjs";
import type { Calls } from "../contestants.ts";
import { anyFailed, type Conversation, textOf } from "../model.ts";
import { DONE, STOPPED, type Task } from "./task.ts";

const SERVER = fileURLToPath(new URL("../../fixtures/shop/server.mjs", import.meta.url));

type Order = { id: string; total_cents: number; shipment_id: string | null };

const tenthOf = ({ total_cents }: { total_cents: number }): number => Math.round(total_cents / 10);
/** Some agents add a note of their own after a result's first line. */
const parsed = ({ text }: ReceivedResult) => JSON.parse(/^{.*/m.exec(text)?.[0] ?? "{}");

function* callByCall({ shop }: Calls): Conversation {
  const list = (page: number) => call(`${shop}list_orders`, { page });
  const pages = [...(yield [list(1)]), ...(yield [list(2), list(3)])];
  const orders = pages.flatMap((page): Order[] => parsed(page).orders).filter(({ shipment_id }) => shipment_id);
  const shipments = (yield orders.map(({ shipment_id }) => call(`${shop}get_shipment`, { shipment_id }))).map(parsed);
  const late = orders.filter((_, index) => {
    const { delivered_on, promised_on } = shipments[index];
    return Date.parse(delivered_on) - Date.parse(promised_on) > 7 * 864e5;
  });
  const refunds = late.map((order) =>
    call(`${shop}refund_order`, { order_id: order.id, amount_cents: tenthOf(order) }),
  );
  return anyFailed(yield refunds) ? STOPPED : DONE;
}

/** The first program only looks at an order and its shipment, to learn the names of their fields. */
function* inPrograms({ shop, program }: Calls): Conversation {
  const sample = yield [
    program(`const { orders, ...rest } = await tools.${shop}list_orders({ page: 1 });
return [rest, orders[0], await tools.${shop}get_shipment({ shipment_id: orders[0].shipment_id })];`),
  ];
  if (!textOf(sample).includes("delivered_on")) return "I could not look at the data.";
  return anyFailed(yield [program(refundProgram(shop))]) ? STOPPED : DONE;
}

export const REFUND: Task = {
  isApproved: true,
  forms: [
    { name: "A program", families: ["ours", "pi"], script: (calls) => ({ main: inPrograms(calls) }) },
    { name: "Call by call", families: ["ours", "sdk", "claude"], script: (calls) => ({ main: callByCall(calls) }) },
  ],
  smooth: {
    shop: (root) => [SERVER, "--delay", "20", "--log", `${root}/calls.jsonl`],
    isRight({ answer, file }) {
      const calls = (file("calls.jsonl") ?? "").trim().split("\n");
      const refunds = calls
        .map((line) => JSON.parse(line))
        .flatMap(({ name, input }) => (name === "refund_order" ? `${input.order_id} ${input.amount_cents}` : []));
      const owed = openShop().lateOrders.map((order) => `${order.id} ${tenthOf(order)}`);
      return answer === DONE && refunds.sort().join() === owed.join();
    },
  },
  faulty: [],
  targets: (scoreOf) =>
    ["Claude Code", "SDK runner"].map((peer) => ({
      label: `The refunds' modelled time over that of ${peer}`,
      ratio: (scoreOf("parallel-agent")?.modelledMs ?? Number.NaN) / (scoreOf(peer)?.modelledMs ?? Number.NaN),
      most: 0.33,
    })),
};
