import { messageOf } from "../contract/errors.ts";
import { file } from "../contract/footprint.ts";
import { confirmRead } from "../dispatch/consent.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { readWhole, statFile } from "../workspace/files.ts";
import { identify } from "../workspace/identity.ts";
import { codecFor, decodeWhole, withoutBom } from "../workspace/text.ts";

const NAME = "AGENTS.md";
const LARGEST = 100_000;

/** The workspace's AGENTS.md, read under the same rule as any file: it may be a symlink to a secret. */
export async function projectNotes(dispatcher: Dispatcher, signal: AbortSignal): Promise<string | undefined> {
  const { real } = identify(dispatcher.root, NAME);
  try {
    const stats = statFile(real, "it");
    if (!stats) return undefined;
    if (stats.size > LARGEST) throw new Error(`it has ${stats.size} bytes, and the limit is ${LARGEST}.`);
    const call = {
      id: NAME,
      name: "read_file",
      input: { path: NAME },
      summary: NAME,
      footprint: { reads: [file(NAME)] },
    };
    const consent = await confirmRead(dispatcher, call, signal);
    if (consent.kind !== "allow") throw new Error(`reading ${real} was not allowed.`);
    const bytes = await readWhole(real, "it");
    return bytes && withoutBom(decodeWhole(await codecFor("it"), bytes));
  } catch (error) {
    signal.throwIfAborted();
    const why = messageOf(error).replace(/ If it is text.*/, " Save it as UTF-8.");
    dispatcher.emit({ type: "notice", level: "warning", text: `${NAME} is left out: ${why}` });
    return undefined;
  }
}
