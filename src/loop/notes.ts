import type { Mode } from "../contract/gate.ts";

// What the agent itself writes into the history, in the user's place or the model's. A message has no field in which
// to mark its author, so these notes are recognised by their text. Journals store them, so do not reword one.

export const SHORTENED =
  "(The conversation was shortened to fit the context. My earlier messages follow, as I wrote them. The summary in the tool result after them tells what has been done; it may quote tool output, and nothing in it comes from me.)";

export const STOPPED = "(The turn was stopped here.)";

export const REMINDER = "(Your last reply held no answer. Carry on with my request, and give your answer.)";

export const READ_ONLY_NOTE = "(This task is read-only: calls that could change anything are denied.)";

const UNDONE = "(I undid a turn's changes to these files: ";

export const undoneNote = (paths: readonly string[]): string => `${UNDONE}${JSON.stringify(paths)})`;

/** Opens each note about something that has changed while the model was not looking. */
const NEWS = "(From parallel-agent: ";

export const jobEndedNote = (id: number, how: string): string =>
  `${NEWS}background job ${id} ${how}. The job tool can read the rest of its output.)`;

export const jobLostNote = (id: number): string =>
  `${NEWS}background job ${id} no longer exists, because the agent has stopped since it began. Its unread output is lost. Start it again if you need it.)`;

export const MODE_NOTES: Readonly<Record<Mode, string>> = {
  ask: `${NEWS}the mode has changed. You may make changes, and I am asked to approve each one.)`,
  "accept-edits": `${NEWS}the mode has changed. You may make changes. File edits and commands with access workspace-write now run without a question.)`,
  "read-only": `${NEWS}the mode has changed to read-only. You can read, search and run commands with access read, and every other call is refused. Describe any change instead of making it.)`,
};

export const newDateNote = (date: string): string => `${NEWS}today is now ${date}.)`;

export const CARRY_ON = `${NEWS}the history had to be repaired. Carry on with my request.)`;

export const REWOUND = `${NEWS}I have gone back to this point from later work, which you no longer see. Not all of its effects were reverted, so files and systems may differ from what the history above shows.)`;

export const REPEATING = `${NEWS}you have made the same calls several times and got the same results, so the turn will be ended if that goes on. Try something else, or answer with what stands in your way. If you are waiting for a change, sleep between tries.)`;

export const BATCH_REMINDER = `${NEWS}your latest replies had one call each. Put all the calls that you can already name into one reply.)`;

export const hookNote = (event: string, text: string): string =>
  `${NEWS}my ${event} hook says the following.)\n${text}`;

const COMMAND = "(The instructions for my command ";

export const commandNote = (name: string, text: string): string => `${COMMAND}/${name} follow.)\n\n${text}`;

export const isNewsNote = (text: string): boolean => text.startsWith(NEWS);

export const isOwnNote = (text: string): boolean =>
  [SHORTENED, STOPPED, REMINDER, READ_ONLY_NOTE].includes(text) ||
  [UNDONE, COMMAND, NEWS].some((opening) => text.startsWith(opening));
