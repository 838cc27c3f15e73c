const cleanUps = new Set<() => void>();

/**
 * Calls `cleanUp` when the process exits. All callers share one listener, because a program may have many agents open,
 * and Node prints a warning at the eleventh listener.
 */
export function onExit(cleanUp: () => void): void {
  if (cleanUps.size === 0) process.on("exit", runAll);
  cleanUps.add(cleanUp);
}

export function offExit(cleanUp: () => void): void {
  cleanUps.delete(cleanUp);
  if (cleanUps.size === 0) process.off("exit", runAll);
}

function runAll(): void {
  for (const cleanUp of cleanUps) cleanUp();
}
