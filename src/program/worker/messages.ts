// What a program's worker and the agent tell each other. A program's own values cross only as JSON text.
import type { Snapshot } from "quickjs-wasi";

export interface Limits {
  readonly memoryBytes: number;
  /** The time that the program itself computes. Waiting for its calls does not count. */
  readonly computeMs: number;
  readonly calls: number;
  /** The characters that it logs and returns. */
  readonly output: number;
  /** The characters of all its calls' inputs. */
  readonly inputs: number;
}

/** Answers the program's earliest open call. A `placeholder` is for a call that a rehearsal has not run. */
export interface Delivery {
  readonly kind: "json" | "text" | "error" | "denied" | "placeholder";
  /** The value, or the error's message. */
  readonly body: string;
}

export type ProgramEvent =
  | {
      readonly type: "call";
      readonly name: string;
      /** JSON text. It is absent if the input holds a placeholder. */
      readonly input?: string;
      /** The program has looked into a placeholder since its previous call. */
      readonly followsGuess: boolean;
    }
  /** The error of the call with this index has reached the program's code. */
  | { readonly type: "saw-failure"; readonly index: number }
  | { readonly type: "log" | "return" | "throw"; readonly text: string };

/** What code inside the engine can ask of the worker. Only texts pass, so it cannot make a malformed event. */
export type HostFunction = ProgramEvent["type"] | "quoteLongIntegers" | "compare" | "localize";

/** `now` is what the program's clock shows during the step. */
export type Request =
  | { readonly type: "start"; readonly code: string; readonly tools: readonly string[]; readonly now: number }
  | { readonly type: "deliver"; readonly deliveries: readonly Delivery[]; readonly now: number }
  | { readonly type: "snapshot" };

/** What a program did until it could only wait. */
export interface Step {
  readonly events: readonly ProgramEvent[];
  /** Why the program was stopped, if it passed a limit. It cannot go on. */
  readonly stopped?: string;
  /** The first error so far that none of the program's code has been given. */
  readonly unhandled?: string;
  readonly computedMs: number;
  readonly snapshot?: Snapshot;
}

export interface WorkerData {
  readonly limits: Limits;
  /** With this, the worker goes on from another one's state. */
  readonly snapshot?: Snapshot;
}

export const tooSlow = ({ computeMs }: Limits): string => `it computed for more than ${computeMs / 1000} s`;
