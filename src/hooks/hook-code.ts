// Decides whether a hook's code may run. A checkout or an edit can supply code that the user has never seen.
import { TrustedCode, versionOf } from "../../tools/sources/common/trusted-code.ts";
import type { Hook } from "../config/hooks.ts";
import type { HookCaller } from "../contract/hooks.ts";
import { displayPath } from "../workspace/identity.ts";

export class HookCode {
  readonly #hook: Hook;
  readonly #root: string;
  readonly #code: TrustedCode;
  /** What the user has answered in this conversation, for each version of the code. */
  readonly #answers = new Map<string, Promise<boolean>>();

  constructor(hook: Hook, root: string) {
    this.#hook = hook;
    this.#root = root;
    const { owner, files, supplied, isTrusted } = hook;
    // Without trust, a script of the workspace counts as changed for as long as it exists.
    const accepted = (supplied?.files ?? []).map((file) => (isTrusted ? file : { ...file, digest: null }));
    this.#code = new TrustedCode(owner === "project" ? files : accepted, root);
  }

  /** Throws the reason if the hook must not run. A hook of the user's own may ask first. */
  async check(confirm: HookCaller["confirm"], commandLine: string, signal: AbortSignal): Promise<void> {
    const { owner, supplied, isTrusted } = this.#hook;
    if (owner === "project") return this.#code.assertUnchanged();
    const changed = this.#code.changed().filter(({ digest }) => digest);
    const launcher = isTrusted ? undefined : supplied?.launcher;
    if (changed.length === 0 && !launcher) return;

    const scripts = changed.map(({ path }) => displayPath(this.#root, path)).join(", ");
    const concern = `runs ${scripts || `what ${launcher} finds`} from this project, and you have not trusted that code`;
    const version = changed.map(versionOf).join();
    const detail = `This hook of yours ${concern}.\nYour answer holds for this conversation, and \`parallel-agent trust\` gives a lasting one.`;
    const answer = this.#answers.get(version) ?? confirm(commandLine, detail, signal);
    this.#answers.set(version, answer);
    // A question that an interrupt withdrew has not been answered.
    answer.catch(() => this.#answers.delete(version));
    if (!(await answer)) throw new Error(`it ${concern}. Run \`parallel-agent trust\` to review and accept it.`);
  }
}
