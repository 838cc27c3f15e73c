/**
 * Calls `act` after `ms`, and returns what cancels that. After Ctrl-Z or a laptop's sleep, a timer fires before the news
 * of work that ended in time has been read. So a timer that is late waits as long again as it was late by.
 */
export function deadline(ms: number, act: () => void): () => void {
  const due = performance.now() + ms;
  let timer = setTimeout(() => {
    timer = setTimeout(act, Math.min(ms, Math.max(0, performance.now() - due)));
  }, ms);
  return () => clearTimeout(timer);
}
