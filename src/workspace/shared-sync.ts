/** Wraps a slow sync to disk, so that all callers who arrive while one sync runs share the next one. */
export function sharedSync(sync: () => Promise<void>): () => Promise<void> {
  let next: Promise<void> | undefined;
  let last: Promise<unknown> = Promise.resolve();
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return sync();
    });
    last = next.catch(() => {});
    return next;
  };
}
