import { statSync } from "node:fs";
import { readCodeFile } from "../../../src/config/code-files.ts";
import type { CodeFile, Resolved } from "../../../src/config/config.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { displayPath } from "../../../src/workspace/identity.ts";

/** Notices when a project's scripts change while the agent runs. The user trusted the old code, and not the new. */
export class TrustedCode {
  readonly #root: string;
  readonly #accepted: Map<string, CodeFile & { stamp?: string }>;
  #asking: Promise<void> | undefined;

  constructor({ owner, files }: Resolved<object>, root: string) {
    this.#root = root;
    this.#accepted = new Map(owner === "project" ? files.map((file) => [file.path, file]) : []);
  }

  /** Asks the user about the files that have changed, and throws if they refuse. Concurrent calls share one question. */
  async confirm({ confirm }: Pick<ToolContext, "confirm">): Promise<void> {
    while (this.#asking) await this.#asking;
    const changed = this.#changed();
    if (changed.length === 0) return;
    this.#asking = confirm(`changed ${this.#namesOf(changed)}`, this.#sentence(changed)).finally(() => {
      this.#asking = undefined;
    });
    await this.#asking;
    for (const file of changed) this.#accepted.set(file.path, file);
  }

  /** Throws if a file has changed. Use it where nobody can be asked. */
  assertUnchanged(): void {
    const changed = this.#changed();
    if (changed.length > 0) throw new Error(`${this.#sentence(changed)} Run \`parallel-agent trust\` and start again.`);
  }

  #changed(): CodeFile[] {
    return [...this.#accepted.values()].flatMap((known) => {
      const stamp = stampOf(known.path);
      if (stamp === known.stamp) return [];
      const { file } = readCodeFile(known.path);
      if (file.real !== known.real || file.digest !== known.digest) return file;
      this.#accepted.set(known.path, { ...known, stamp });
      return [];
    });
  }

  #namesOf(files: readonly CodeFile[]): string {
    return files.map(({ path }) => displayPath(this.#root, path)).join(", ");
  }

  #sentence(files: readonly CodeFile[]): string {
    return `${this.#namesOf(files)} ${files.length === 1 ? "has" : "have"} changed since this project was trusted.`;
  }
}

function stampOf(path: string): string {
  try {
    const { ino, size, ctimeNs } = statSync(path, { bigint: true });
    return `${ino} ${size} ${ctimeNs}`;
  } catch {
    return "";
  }
}
