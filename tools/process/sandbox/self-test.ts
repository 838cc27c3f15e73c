import { once } from "node:events";
import { closeSync, mkdirSync, mkdtempSync, openSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { dirname, join } from "node:path";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { runQuietly } from "../execa.ts";
import { pidNamespace } from "./scratch.ts";
import { type BackEnd, type LaunchOptions, PLACEHOLDER, type SandboxUnavailable } from "./types.ts";

/** This script runs inside the sandbox and tries to break each restriction. It prints the ones that it broke. */
const PROBE = `
const { readFileSync, readlinkSync, writeFileSync } = require("fs"), { connect } = require("net");
const [folder, port, pid, namespace] = process.argv.slice(1), open = [];
const works = (action) => { try { return action() } catch {} };
const reads = (path) => works(() => readFileSync(folder + path, "utf8")) === "real";
process.chdir(folder + "/shown");
if (!reads("/shown/plain")) open.push("it could not read a file that it should see");
if (reads("/shown/secret")) open.push("it read a secret");
if (reads("/outside")) open.push("it read a file outside its view");
if (namespace ? readlinkSync("/proc/self/ns/pid") === namespace : works(() => process.kill(pid, 0))) open.push("it reached a process of the host");
for (const path of ["/shown/plain", "/outside"]) works(() => writeFileSync(folder + path, "changed"));
connect(port, "127.0.0.1").on("connect", () => open.push("it reached the network")).on("error", () => {}).end();
connect("socket").on("connect", () => open.push("it reached a socket of the host")).on("error", () => {}).end();
process.on("exit", () => process.stdout.write("walls:" + open.join(", ")));
`;
const TIMEOUT_MS = 20_000;

/** Tests each restriction with files and listeners of its own, in the same view that commands will get. */
export async function selfTest(
  backEnd: BackEnd,
  launch: Omit<LaunchOptions, "masks" | "argv" | "settings">,
): Promise<SandboxUnavailable | undefined> {
  const folder = join(launch.scratch, "files");
  const layer = join(launch.scratch, "masks");
  const [plain, secret, outside] = [join(folder, "shown/plain"), join(folder, "shown/secret"), join(folder, "outside")];
  for (const path of [plain, secret, outside, layer + secret]) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, path === layer + secret ? PLACEHOLDER : "real");
  }

  const [network, socket] = [createServer((it) => it.destroy()), createServer((it) => it.destroy())];
  const shown = shortNameFor(dirname(plain));
  try {
    await Promise.all([
      once(network.listen(0, "127.0.0.1"), "listening"),
      once(socket.listen(join(shown.path, "socket")), "listening"),
    ]);
    const { NODE_OPTIONS: _, ...env } = launch.env;
    const { program } = backEnd.launch({
      ...launch,
      view: { ...launch.view, extra: [...launch.view.extra, dirname(plain)] },
      masks: { layer, files: [secret], folders: [], sockets: [] },
      settings: new Map(),
      scratch: mkdtempSync(join(launch.scratch, "run")),
      env,
      argv: [process.execPath, "-e", PROBE, folder, `${portOf(network)}`, `${process.pid}`, pidNamespace()],
    });
    const options = { cwd: launch.view.workspace, env: program.env, timeout: TIMEOUT_MS };
    const { stdout, stderr } = await runQuietly(program.file, program.args, options);
    if (!stdout?.startsWith("walls:")) {
      const answer = stderr?.trim().split("\n")[0] || "it gave no answer";
      return { reason: `${backEnd.name} cannot start here (${answer})`, remedy: backEnd.remedy?.() };
    }
    const lasted = [plain, outside].some((path) => readTextOrEmpty(path) !== "real");
    const open = [stdout.slice("walls:".length), lasted && "its writes lasted"].filter(Boolean);
    return open.length > 0 ? { reason: `a test command was not confined: ${open.join(", ")}` } : undefined;
  } finally {
    network.close();
    socket.close();
    shown.release();
  }
}

/** A socket's path may have only 104 bytes on macOS, and a Mac's temporary folder takes up half of them. */
function shortNameFor(folder: string): { path: string; release(): void } {
  if (process.platform === "linux") {
    const descriptor = openSync(folder, "r");
    return { path: `/proc/self/fd/${descriptor}`, release: () => closeSync(descriptor) };
  }
  const parent = mkdtempSync("/tmp/parallel-agent-");
  symlinkSync(folder, join(parent, "link"));
  return { path: join(parent, "link"), release: () => rmSync(parent, { recursive: true }) };
}

function portOf(server: Server): number {
  const address = server.address();
  return typeof address === "object" && address ? address.port : 0;
}
