import { spawnSync } from "node:child_process";
import { describe } from "vitest";
import { findProgram } from "../../tools/process/find-program.ts";
import { check, workbench } from "./batch.ts";
import { skipping } from "./toolsets.ts";

// This does not ask the product, or a fault in its self-test would skip every test of the sandbox.
const TRY = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"];
const works = process.platform === "linux" && spawnSync("bwrap", TRY).status === 0;

/** A `describe` whose tests are skipped, with the reason on stderr, where bubblewrap cannot run. CI must not skip them. */
export const withSandbox =
  works || process.env.REQUIRE_SANDBOX ? describe : skipping("install bubblewrap, and allow it user namespaces");

/** A workbench with the real sandbox, in which a call that would ask is denied. */
export const sandboxed = ({ sandbox, ...options } = {}) =>
  workbench({ permissions: {}, sandbox: { mode: "auto", ...sandbox }, ...options });

/** A `bwrap` that behaves as the versions before 0.11 do, which have no options for overlays. */
export const OLD_BWRAP = `#!/bin/sh
[ "$1" = --version ] && exec echo bubblewrap 0.6.1
for word; do case $word in --*overlay*) echo "bwrap: Unknown option $word" >&2; exit 1;; esac; done
exec ${findProgram("bwrap")} "$@"
`;

/** A line that the parser cannot see into, as the lines of a script are. */
export const hidden = (line) => `echo ${Buffer.from(line).toString("base64")} | base64 -d | bash`;

export const PRIVATE_KEY = `-----BEGIN ${"PRIVATE"} KEY-----\n${"TOPSECRET".repeat(7)}A\n-----END PRIVATE KEY-----\n`;

/** A check that the parser cannot see into. */
export const inside = (line) => check(hidden(line));
