import { statSync } from "node:fs";
import { readCodeFile } from "../../../src/config/code-files.ts";
import type { CodeFile, Resolved } from "../../../src/config/config.ts";
import { attempt } from "../../../src/contract/errors.ts";
import type { Approvals, ToolContext } from "../../../src/contract/tool.ts";
import { signatureOf } from "../../../src/workspace/disk.ts";
import { displayPath } from "../../../src/workspace/identity.ts";

/** Notices when a project's scripts change while the agent runs. The user trusted the old code, and not the new. */
export class TrustedCode {
  readonly #root: string;
  /** Each file as it was trusted, and as it was last read. */
  readonly #files: { readonly trusted: CodeFile; current: CodeFile; stamp?: string }[];
  /** Those of the latest call's conversation. */
  #approvals: Approvals = new Set();
  #asking: Promise<void> | undefined;

  constructor(files: readonly CodeFile[], root: string) {
    this.#root = root;
    this.#files = files.map((file) => ({ trusted: file, current: file }));
  }

  /** The scripts of the user's own config need no trust. */
  static of({ owner, files, root }: Resolved<object>): TrustedCode {
    return new TrustedCode(owner === "project" ? files : [], root);
  }

  /** Asks the user about the files that have changed, and throws if they refuse. Concurrent calls share one question. */
  async confirm({ confirm, approvals }: Pick<ToolContext, "confirm" | "approvals">): Promise<void> {
    while (this.#asking) await this.#asking;
    this.#approvals = approvals;
    const changed = this.changed();
    if (changed.length === 0) return;
    const question = confirm(`changed ${this.#namesOf(changed)}`, this.#sentence(changed));
    this.#asking = question.finally(() => (this.#asking = undefined));
    await this.#asking;
    for (const file of changed) approvals.add(versionOf(file));
  }

  /** Throws if a file has changed. Use it where nobody can be asked. */
  assertUnchanged(): void {
    const changed = this.changed();
    if (changed.length > 0) throw new Error(`${this.#sentence(changed)} Run \`parallel-agent trust\` and start again.`);
  }

  changed(): CodeFile[] {
    return this.#files.flatMap((file) => {
      const stamp = signatureOf(attempt(() => statSync(file.trusted.path)));
      if (stamp !== file.stamp) [file.current, file.stamp] = [readCodeFile(file.trusted.path).file, stamp];
      const version = versionOf(file.current);
      return version === versionOf(file.trusted) || this.#approvals.has(version) ? [] : file.current;
    });
  }

  #namesOf(files: readonly CodeFile[]): string {
    return files.map(({ path }) => displayPath(this.#root, path)).join(", ");
  }

  #sentence(files: readonly CodeFile[]): string {
    return `${this.#namesOf(files)} ${files.length === 1 ? "has" : "have"} changed since this project was trusted.`;
  }
}

export const versionOf = ({ path, real, digest }: CodeFile): string => JSON.stringify([path, real, digest]);
