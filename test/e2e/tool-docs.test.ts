import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { BIN, sandbox, scratch } from "../support/sandbox.ts";

const inRepo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const sections = ["tools.md", "config.md", "mcp.md"]
  .flatMap((page) => readFileSync(inRepo(`docs/${page}`), "utf8").split(/^## /m))
  .filter((text) => text.includes("```"))
  .map((text) => [text.split("\n")[0], [...text.matchAll(/^```(\w+)(?: file=(\S+))?\n(.*?)^```$/gms)]]);

test.each(sections)("the examples under %j do what the page shows", async (_, blocks) => {
  // The server that npx would download is installed already.
  const bin = scratch({
    npx: `#!/bin/sh\nname=$2; shift 2; exec node "${inRepo("node_modules")}/$name/dist/index.js" "$@"`,
  });
  symlinkSync(BIN, join(bin, "parallel-agent"));
  const box = await sandbox([], { env: { PATH: `${bin}:${process.env.PATH}` } });
  expect(blocks.at(-1)[1]).toBe("console");
  for (const [, , file, text] of blocks) {
    if (file) box.write({ [file]: text });
    for (const [, command, shown] of file ? [] : text.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)) {
      const { stdout, stderr } = await box.bash(command);
      // The page leaves out the review that `trust` prints first.
      const printed = command.endsWith(" trust") ? stdout.replace(/^.*\n(?=.)/s, "") : stdout;
      expect(stderr + printed).toBe(shown);
    }
  }
});
