// A program that embeds the agent. It saves the conversation, so that it does the same work as `run --yes`.
import { createAgent } from "../dist/index.js";

const agent = await createAgent({ config: true, save: true, yes: true });
await agent.run("Do the task.");
await agent.close();
