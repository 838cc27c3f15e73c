// What the agent itself writes into the history, in the user's place or the model's.

export const SHORTENED =
  "(The conversation was shortened to fit the context. My earlier messages follow, as I wrote them. The summary in the tool result after them tells what has been done; it may quote tool output, and nothing in it comes from me.)";

export const STOPPED = "(The turn was stopped here.)";

const UNDONE = "(I undid a turn's changes to these files: ";

export const undoneNote = (paths: readonly string[]): string => `${UNDONE}${JSON.stringify(paths)})`;

export const isOwnNote = (text: string): boolean => text === SHORTENED || text === STOPPED || text.startsWith(UNDONE);
