import { expect, test } from "vitest";
import { sandbox, scratch } from "../support/sandbox.ts";
import { computer, desktop, withX11 } from "../support/toolsets.ts";

const FAILS = "#!/bin/sh\nexit 1\n";

test.each([
  ["no display is named, whatever $DISPLAY says", [], {}, "--display :99"],
  ["programs are missing", ["--display", ":7"], { xdotool: FAILS }, "apt install imagemagick x11-xserver-utils"],
  ["the display does not answer", ["--display", ":7"], { xdotool: FAILS, import: FAILS, xmodmap: FAILS }, "Xvfb :7"],
])("--computer says what to do when %s", async (_, flags, programs, advice) => {
  const box = await sandbox([], { env: { PATH: scratch(programs), DISPLAY: ":7" } });
  const { code, stderr } = await box.run(["run", "--computer", ...flags, "hi"]);
  expect([code, box.server.requests]).toEqual([2, []]);
  expect(stderr).toContain(advice);
});

withX11("--computer", () => {
  test("Hangul typed into a real window is read back", async () => {
    // The window lies where only a scaled click can reach it.
    const { display, received } = await desktop({ screen: "2560x1440", geometry: "40x10+2000+1100" });
    const calls = [
      computer("left_click", { coordinate: [1150, 640] }),
      computer("type", { text: "안녕하세요, world" }),
      computer("key", { text: "Return" }),
      computer("screenshot"),
    ];
    const box = await sandbox([{ calls }], { config: { computer: { display } }, env: { LANG: "C" } });
    expect((await box.run(["run", "--computer", "--yes", "greet"])).code).toBe(0);
    await expect.poll(received).toBe("안녕하세요, world\r");
    const { body, results } = box.server.requests[1];
    expect(body.tools.at(-1)).toEqual({ type: "computer_toolset_20260801" });
    expect(results.map(({ block }) => block.toolset_name)).toEqual(Array(4).fill("computer"));
    expect(results[3].block.content).toMatchObject([{ type: "image" }]);
  });

  test("even a screenshot is denied when nobody can be asked", async () => {
    const { display } = await desktop();
    const box = await sandbox([{ calls: [computer("screenshot")] }]);
    expect((await box.run(["run", "--computer", "--display", display, "look"])).code).toBe(3);
    expect(box.results()[0]).toContain("denied");
  });
});
