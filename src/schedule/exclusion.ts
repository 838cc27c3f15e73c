import { type Footprint, kindOf, type Strategy } from "../contract/footprint.ts";
import { conflictKeys, type LockKeys, type LockRequest, laneKeys } from "./locks.ts";
import type { Order, QueueEntry } from "./order.ts";

interface ExclusionRequest extends LockRequest {
  /** The call only replaces whole files, each in one step, as the file tools do. */
  readonly isEdit: boolean;
}

/**
 * Keeps one call from overlapping the conflicting calls of other conversations. A call joins the queue that all
 * conversations share only when nothing else holds it back, and waits only for calls that joined before it. So no call
 * starves, none deadlocks, and none waits for a reply or a question of another conversation.
 */
export class Exclusion {
  readonly #order: Order;
  readonly #entries: QueueEntry[] = [];
  #isReleased = false;

  constructor(order: Order) {
    this.#order = order;
  }

  /** Resolves when the call may run. It takes no more locks once it has been released. */
  async acquire(request: ExclusionRequest, strategy: Strategy): Promise<void> {
    // The calls of one batch form a group, because the batch's own queue has already put them in order.
    const group = request.position.batch;
    for (const keys of phasesOf(request, strategy)) {
      if (this.#isReleased) return;
      const entry = this.#order.join({ locks: { group, ...keys } });
      this.#entries.push(entry);
      for (let [blocker] = this.#order.blockers(entry); blocker; [blocker] = this.#order.blockers(entry))
        await this.#order.after(blocker);
    }
  }

  release(): void {
    this.#isReleased = true;
    for (const entry of this.#entries.splice(0)) this.#order.leave(entry);
  }
}

/** Checks and pauses can take minutes, so the edits of other conversations go on while they run. */
export const letsEditsPass = ({ role }: Footprint): boolean => role === "check" || role === "pause";

/**
 * The locks that a call takes, one phase after the other. A command first waits for the running checks, and only then
 * takes the locks that edits and reads wait for. Otherwise a check would hold those up by way of the command.
 */
function phasesOf({ footprint, identities, position, isEdit }: ExclusionRequest, strategy: Strategy): LockKeys[] {
  const lane = laneKeys(position);
  if (strategy === "parallel" && !isEdit) return [{ holds: lane, waitsFor: lane }];
  if (letsEditsPass(footprint)) {
    const alone = strategy === "sequential" ? ["running check"] : [];
    return [
      { holds: ["running check"], waitsFor: ["command", ...alone] },
      { holds: [], waitsFor: ["action"] },
    ];
  }
  const { holds, waitsFor } = conflictKeys(footprint, identities);
  const shared = strategy === "sequential" ? ["all"] : lane;
  const conflicts = { holds: [...holds, ...shared], waitsFor: [...waitsFor, ...shared] };
  const isCommand = !isEdit && (kindOf(footprint) !== "observation" || footprint.role === "remote-read");
  return isCommand ? [{ holds: ["command"], waitsFor: ["running check"] }, conflicts] : [conflicts];
}
