/** The local date and time `laterMs` after an ISO time, such as `2026-03-01 14:05:09`. Sweden writes it that way. */
export const clockTime = (iso: string, laterMs = 0): string =>
  new Date(Date.parse(iso) + laterMs).toLocaleString("sv-SE");
