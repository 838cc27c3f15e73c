import { call } from "../../fixtures/server/index.ts";

export const task = (title, access = "write") => ({ title, prompt: `do:${title}:`, access });
export const delegate = (...tasks) => call("delegate", { tasks });

/** The title of the task that sent this request, or "main". */
export const senderOf = ({ body }) => /^do:(.*?):/.exec(body.messages[0].content[0].text)?.[1] ?? "main";

/** A script with a list of steps for each conversation, by the task's title. Each list ends with the text "TITLE done". */
export const conversations = (steps) => (request) => {
  const sender = senderOf(request);
  const step = steps[sender]?.[request.body.messages.filter(({ role }) => role === "assistant").length];
  return typeof step === "function" ? step(request) : (step ?? `${sender} done`);
};

export const requestsOf = (box, sender) => box.server.requests.filter((request) => senderOf(request) === sender);

/** The reports in the latest `delegate` result that the main conversation sent. */
export const reportsIn = (box) => JSON.parse(requestsOf(box, "main").at(-1).results[0].text);
