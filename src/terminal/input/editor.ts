import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { temporaryFolder } from "../../workspace/folders.ts";

/** Opens a text in the user's editor, and returns what they saved. The caller must have released the terminal. */
export async function editInEditor(text: string): Promise<string> {
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  const folder = await mkdtemp(join(temporaryFolder(), "parallel-agent-"));
  try {
    const file = join(folder, "prompt.md");
    await writeFile(file, text);
    // The variable may hold options, as in `code --wait`, so a shell reads it, as it does for git.
    const [code] = await once(spawn("sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: "inherit" }), "exit");
    if (code === 127) throw new Error(`The editor ${editor} was not found. Name one in VISUAL or EDITOR.`);
    if (code !== 0) throw new Error(`The editor ${editor} did not finish, so the draft is unchanged.`);
    return new TextDecoder()
      .decode(await readFile(file))
      .replaceAll("\r\n", "\n")
      .trimEnd();
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
