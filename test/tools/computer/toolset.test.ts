import { execFileSync } from "node:child_process";
import { imageSize } from "image-size";
import { expect, onTestFinished, test } from "vitest";
import { openComputer } from "../../../tools/toolsets/computer/toolset.ts";
import { workbench } from "../../support/batch.ts";
import { computer, desktop, withX11 } from "../../support/toolsets.ts";

async function using(setting, options) {
  const screen = await desktop(setting);
  const toolset = await openComputer(screen.display, String);
  onTestFinished(() => toolset.close());
  const ask = (program, ...args) => execFileSync(program, args, { env: screen.env, encoding: "utf8" });
  return { ...screen, ...workbench({ ...options, tools: toolset.tools }), ask };
}

const ENTER = computer("mouse_move", { coordinate: [50, 50] });

withX11("the desktop on Xvfb", () => {
  test("any text arrives intact, and the keyboard is left as it was", async () => {
    const { run, received, ask } = await using();
    const keyboard = ask("xmodmap", "-pke");
    const text =
      "--help $1 exec 'q' 다람쥐 헌 쳇바퀴에 타고파, 똠방각하와 닭갈비를 먹었습니다. É é Ж 😀\tEnd 0123 <>|~";
    await run(ENTER, computer("type", { text: `${text}\r\n` }));
    await expect.poll(received).toBe(`${text}\r`);
    expect(ask("xmodmap", "-pke")).toBe(keyboard);
  });

  test("keys are named in any case, and an unknown one presses nothing", async () => {
    const { run, received } = await using();
    const key = (text, repeat) => computer("key", { text, repeat });
    expect((await run(ENTER, key("a exec")))[1]).toContain('no key named "exec"');
    const hold = computer("hold_key", { text: "shift", duration: 0 });
    await run(key("CTRL+A"), key("enter", 2), key("Shift + b + 1"), key("page_down"), hold, key("z"));
    await expect.poll(received).toBe("\x01\r\rB+1\x1b[6~z");
  });

  test("on a large screen, coordinates are those of the smaller screenshot", async () => {
    const { results, run, ask } = await using({ screen: "3840x2160" });
    const shots = await results([computer("screenshot"), computer("zoom", { region: [0, 0, 100, 10] })]);
    const [whole, zoomed] = shots.map(({ content }) => imageSize(Buffer.from(content[0].source.data, "base64")));
    expect(whole).toMatchObject({ width: 1429, height: 804 });
    expect(zoomed.width).toBe(1568);
    const [, position] = await run(computer("left_click", { coordinate: [1000, 402] }), computer("cursor_position"));
    expect(ask("xdotool", "getmouselocation")).toMatch(/^x:2688 y:1081 /);
    expect(position).toBe("X=1000,Y=402");
    expect(await run(computer("left_click", { coordinate: [2000, 5] }))).toEqual([
      "! (2000, 5) is outside the screenshot, which is 1429x804.",
    ]);
  });

  test("each button, the wheel and a drag reach the window", async () => {
    // The terminal reports each press as ESC [ < button ; column ; row M, and each release with m.
    const { run, received } = await using({ setUp: "\\033[?1000h\\033[?1006h" });
    const coordinate = [3, 3];
    const results = await run(
      ...["left", "middle", "right", "double", "triple"].map((kind) =>
        computer(`${kind}_click`, { coordinate, text: "" }),
      ),
      computer("scroll", { scroll_direction: "down", scroll_amount: 2, text: "ctrl" }),
      ...[computer("left_mouse_down"), computer("left_mouse_up"), computer("wait", { duration: 0 })],
      computer("left_click_drag", { start_coordinate: coordinate, coordinate: [200, 100] }),
    );
    expect(results.filter((text) => text.startsWith("!"))).toEqual([]);
    const presses = () => [...received().matchAll(/<(\d+);1;1M/g)].map(([, button]) => button).join(" ");
    await expect.poll(presses).toBe("0 1 2 0 0 0 0 0 81 81 0 0");
    await expect.poll(received).toMatch(/<0;\d\d;\d+m$/);
  });

  test("one gate asks about the whole batch, and a denial stops all behind it", async () => {
    const { run, gates, display } = await using(
      {},
      { strategy: "parallel", answer: () => ["approve", "deny", "approve"] },
    );
    const results = await run(computer("screenshot"), computer("type", { text: "안녕\n" }), computer("screenshot"));
    const shown = ["screenshot", 'type "안녕\\n"', "screenshot"].map((text) => `On display ${display}: ${text}`);
    expect(gates.map((questions) => questions.map(({ preview }) => preview.text))).toEqual([shown]);
    expect(results[1]).toContain("denied");
    expect(results[2]).toBe("! Not executed: an earlier computer action in this turn failed.");
  });

  test("an interrupt lets go of a key that is held", async () => {
    const { run, interrupt, received, ask } = await using();
    const running = run(ENTER, computer("hold_key", { text: "shift+a", duration: 60 }));
    await expect.poll(received).toContain("A");
    interrupt();
    expect((await running)[1]).toContain("Interrupted");
    ask("xdotool", "key", "z");
    await expect.poll(received).toMatch(/z$/);
  });
});
