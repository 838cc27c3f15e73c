/** What the agent and a module's process say to each other. */
export type Request =
  | { readonly type: "ping" }
  | { readonly type: "prepare" | "run"; readonly tool: string; readonly input: unknown }
  /** It bears the id of the request to stop, and has no answer of its own. */
  | { readonly type: "cancel" };

export type Answer =
  | { readonly type: "value"; readonly value: string }
  | { readonly type: "image"; readonly base64: string }
  | { readonly type: "error"; readonly message: string };

export type Report = Answer | { readonly type: "progress"; readonly line: string };

export type Numbered<Message> = Message & { readonly id: number };

/** The id under which a process, unasked, describes the module's tools. */
export const LOADED = 0;
