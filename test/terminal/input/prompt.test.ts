import { symlinkSync } from "node:fs";
import { PassThrough } from "node:stream";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { Keyboard } from "../../../src/terminal/input/keyboard.ts";
import { KeyDecoder } from "../../../src/terminal/input/keys.ts";
import { Prompt } from "../../../src/terminal/input/prompt.ts";
import { PromptHistory } from "../../../src/terminal/input/prompt-history.ts";
import { plainText } from "../../support/lines.ts";
import { ctrl, KEY } from "../../support/repl.ts";
import { scratch } from "../../support/sandbox.ts";

const pasted = (text) => `\x1b[200~${text}\x1b[201~`;
const LONG = Array.from({ length: 20 }, (_, n) => `line ${n} $&`).join("\n");

function open(files = {}) {
  const root = scratch(files);
  const [sent, handedOver] = [[], []];
  let redraw = () => {};
  const loaded = new Promise((resolve) => {
    redraw = resolve;
  });
  const prompt = new Prompt({
    history: new PromptHistory(undefined, () => {}),
    commands: [{ name: "undo", description: "" }],
    root,
    async *listFiles() {
      yield* Object.keys(files);
    },
    redraw,
    handOver: (file) => handedOver.push(file),
    submit: (text) => sent.push(text) > 0,
  });
  const type = (input) => {
    for (const key of new KeyDecoder().push(input)) prompt.press(key, 80);
  };
  const menu = () => prompt.menuLines({ width: 80, height: 10 }).map((line) => plainText(line).trim());
  return { prompt, root, sent, handedOver, type, menu, loaded };
}

test.each([
  ["as it is", pasted("!rm x")],
  ["after its leading space is deleted", `${pasted(" !rm x")}${ctrl("a")}${ctrl("d")}`],
  ["after the word before it is deleted", `a${pasted("!rm x")}${ctrl("a")}${ctrl("d")}`],
  ["once it is cut and put back", `${pasted("!rm x")}${ctrl("u")}${ctrl("y")}`],
  ["once it is cut and the cut is undone", `${pasted("!rm x")}${ctrl("u")}\x1f`],
  ["in front of a typed command", `!${ctrl("a")}${pasted("!rm x")}${ctrl("d")}`],
  ["when it is recalled", `${pasted("!rm x")}\r${KEY.up}`],
  ["after a look at the history", `old\r${pasted("!rm x")}${KEY.up}${KEY.down}`],
])("a pasted ! is part of a message %s", (_, keys) => {
  const { type, sent } = open();
  type(`${keys}\r`);
  expect(sent.at(-1)).toBe(" !rm x");
});

test.each([
  [pasted("/undo"), " /undo"],
  [pasted(`!!! warning\n${LONG}`), ` !!! warning\n${LONG}`],
  [pasted("/etc/hosts is wrong"), "/etc/hosts is wrong"],
  [`!${pasted("ls")}`, "!ls"],
  [`${pasted("ls")}${ctrl("a")}!`, "!ls"],
  [`!ls\r${KEY.up}`, "!ls"],
  ["/un\t", "/undo "],
])("the keys %j enter %j", (keys, entered) => {
  const { type, sent } = open();
  type(`${keys}\r`);
  expect(sent.at(-1)).toBe(entered);
});

test.each([
  ["!!! warning\rrm -r build\r", "paste"],
  ["see this\r![a](b)\r", "paste"],
  ["!ls\r", "text"],
  ["one\rtwo!\r", "text"],
])("from a terminal that marks no paste, %j arrives as %s", (chunk, name) => {
  const input = Object.assign(new PassThrough(), { setRawMode: () => input });
  const names = [];
  new Keyboard(input, new PassThrough(), ([key]) => names.push(key.name)).take();
  input.emit("data", chunk);
  expect(names).toEqual([name]);
});

test("an unsent command is restored as a command, unless messages would become its lines", () => {
  const { prompt, type, sent } = open();
  for (const texts of [["!ls"], ["!ls", "rm is too slow"]]) {
    prompt.restore(texts);
    type("\r");
  }
  expect(sent).toEqual(["!ls", " !ls\nrm is too slow"]);
});

test.each([
  ["", `see ${LONG}`],
  [KEY.backspace, "see "],
  [`${KEY.left}>`, `see >${LONG}`],
  [`${ctrl("w")}>${ctrl("y")}`, `see >${LONG}`],
  [`${ctrl("t")}`, `see ${LONG}`],
  [`${KEY.backspace}\x1f`, `see ${LONG}`],
])("a long paste is one label, which the keys %j treat as a whole", (keys, entered) => {
  const { prompt, type, sent } = open();
  type(`see ${pasted(LONG)}`);
  expect(prompt.draft.text).toBe("see [paste 1: 20 lines]");
  type(`${keys}\r`);
  expect(sent).toEqual([entered]);
});

test("a huge prompt is recalled as a label, and sent whole again", () => {
  const { prompt, type, sent } = open();
  const huge = `!${"word ".repeat(5000)}end`;
  type(`${pasted(huge)}\r${KEY.up}`);
  expect(prompt.draft.text).toBe("[paste 2: 25,005 characters]");
  type("\r");
  expect(sent).toEqual([` ${huge}`, ` ${huge}`]);
});

test("a shell command is never collapsed, and its paths stay paths", () => {
  const { prompt, type } = open({ "a.png": "" });
  type(`!open ${pasted("a.png")};${pasted(LONG)}`);
  expect(prompt.draft.text).toBe(`!open a.png;${LONG}`);
});

test.each([
  [(root) => pasted(`${root}/내 화면.PNG`), 'see @"내 화면.PNG" '],
  [(root) => pasted(`${root}/내\\ 화면.PNG ${root}/a.jpg `), 'see @"내 화면.PNG" @a.jpg '],
  [(root) => `'${root}/내 화면.PNG' `, 'see @"내 화면.PNG" '],
  [(root) => pasted(`${pathToFileURL(`${root}/내 화면.PNG`)}\n`), 'see @"내 화면.PNG" '],
  [() => pasted("missing.png"), "seemissing.png"],
  [() => pasted(" the file a.jpg"), "see the file a.jpg"],
])("only a text that is nothing but images' paths becomes mentions (%#)", (keys, draft) => {
  const { prompt, type, root } = open({ "내 화면.PNG": "", "a.jpg": "" });
  type("see");
  type(keys(root));
  expect(prompt.draft.text).toBe(draft);
});

test("a dragged image is handed over when it is sent, unless it was deleted again or is a link", () => {
  const { type, root, handedOver } = open({ "a.png": "", "b.png": "", "c.png": "", "notes.txt": "" });
  symlinkSync("notes.txt", `${root}/link.png`);
  type(`${pasted("b.png")}${ctrl("u")}${pasted("a.png link.png")}${pasted("and @c.png too")}`);
  expect(handedOver).toEqual([]);
  type("\r");
  expect(handedOver).toEqual([`${root}/a.png`]);
});

test("@ offers matches in a name first, then in a folder, then with gaps, and Tab and the arrows go through them", async () => {
  const files = { "c/a/r/t.md": "", "lib/cart/x.ts": "", "lib/my Cart.ts": "", "lib/deep/cart.ts": "", "other.ts": "" };
  const { prompt, type, menu, loaded } = open(files);
  type("@cart");
  menu();
  await loaded;
  expect(menu()).toEqual(["lib/deep/cart.ts", "lib/my Cart.ts", "lib/cart/x.ts", "c/a/r/t.md"]);
  type("\t");
  expect(prompt.draft.text).toBe("@lib/deep/cart.ts ");
  type(KEY.down);
  expect(prompt.draft.text).toBe('@"lib/my Cart.ts" ');
});
