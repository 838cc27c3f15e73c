import { expect, test } from "vitest";
import { lineWidth } from "../../../src/terminal/text/line.ts";
import { questionBlocks } from "../../../src/terminal/view/question-lines.ts";
import { plainText } from "../../support/lines.ts";

const questions = (inputs, name = "refund") =>
  inputs.map((input, index) => ({
    call: { id: `${name}${index}`, name, input, summary: "" },
    number: String(index + 1),
    preview: { kind: "text", text: JSON.stringify(input) },
    rules: [],
  }));
const draw = (asked, width = 60) => {
  const lines = questionBlocks(asked, "/", width).flat();
  expect(Math.max(...lines.map(lineWidth))).toBeLessThanOrEqual(width);
  return lines.map((line) => plainText(line).trimEnd());
};
const four = (input) => [0, 1, 2, 3].map(input);

test("many calls to one tool are a table, with the constant inputs once and an exact total", () => {
  const amounts = [0.1, 0.2, 1200, -0.05];
  const inputs = four((n) => ({ order: { id: 100 + n }, amount: amounts[n], reason: "배송 지연" }));
  expect(draw(questions(inputs))).toEqual([
    "refund  4 calls, in total amount 1,200.25",
    "│ reason: 배송 지연",
    "    # │ order.id │   amount",
    "──────┼──────────┼─────────",
    "    1 │      100 │      0.1",
    "    2 │      101 │      0.2",
    "    3 │      102 │     1200",
    "    4 │      103 │    -0.05",
    "──────┼──────────┼─────────",
    "total │          │ 1,200.25",
  ]);
});

test.each([
  [(n) => ({ amountCents: "5", id: n }), ", in total amountCents 20"],
  [(n) => ({ 환불금액: n * 1000 }), ", in total 환불금액 6,000"],
  [(n) => ({ price: n, currency: n % 2 ? "KRW" : "USD" }), ", in total price 2 USD, price 4 KRW"],
  [(n) => ({ refund_id: n, tax_rate: n, port: n }), ""],
  [(n) => ({ amount: n === 3 ? "all" : n }), ""],
])("only amounts are added up, and each currency by itself (%#)", (input, totals) => {
  expect(draw(questions(four(input)))[0]).toBe(`refund  4 calls${totals}`);
});

test.each([12, 30, 60])("at a width of %i no value is cut, and control characters stay text", (width) => {
  const inputs = four((n) => ({
    ...Object.fromEntries([..."abcdefg"].map((key) => [key, `value ${n}`])),
    body: `${"뷁".repeat(50)}\n${n}\x1b[2J`,
  }));
  const text = draw(questions(inputs), width).join("\n");
  expect(text.split("뷁")).toHaveLength(201);
  expect(text).not.toMatch(/…/);
  expect(text).not.toContain("\x1b");
});

test("values that would look alike are told apart, and each warning stays with its call", () => {
  const asked = questions([{ a: "1" }, { a: 1 }, { a: "" }, { b: null }]);
  asked[1].concern = "reads a secret";
  expect(draw(asked).slice(3)).toEqual([
    '1 │ "1" │      │',
    "2 │ 1   │      │ reads a secret",
    '3 │ ""  │      │',
    "4 │     │ null │",
  ]);
});

test("a few calls and diffs keep their own previews and their order, and a script shows its command line", () => {
  const scripts = questions(
    four((n) => ({ host: `h${n}` })),
    "restart",
  ).map((it) => ({ ...it, preview: { kind: "text", text: `./restart.sh ${it.call.input.host}` } }));
  const edits = questions(
    four((n) => ({ path: `${n}` })),
    "edit_file",
  ).map((it) => ({
    ...it,
    preview: { kind: "diff", path: it.call.input.path, hunks: "@@ -1 +1 @@\n-old\n+new" },
  }));
  const text = draw([...questions([{ id: 1 }]), ...scripts, ...edits]).join("\n");
  expect(text).toMatch(/^#1 refund\n│ {"id":1}\nrestart {2}4 calls\n│ #1 runs: \.\/restart.sh h0\n/);
  expect(text.match(/new/g)).toHaveLength(4);
});
