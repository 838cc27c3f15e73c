// The messages between the agent and a module's process.
import type { ToolRequest, ToolResponse } from "../defined/definition.ts";

/** A `cancel` has the id of the request to stop, and gets no response of its own. */
export type ToHost = ToolRequest | { readonly type: "ping" } | { readonly type: "cancel" };

export type FromHost = ToolResponse | { readonly type: "progress"; readonly line: string };

export type WithId<Message> = Message & { readonly id: number };

/** Once a process has loaded its module, it sends the list of the module's tools with this id. */
export const LOADED = 0;
