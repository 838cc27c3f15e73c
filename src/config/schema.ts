import * as z from "zod";
import { mapValues } from "../contract/collections.ts";
import { messageOf } from "../contract/errors.ts";
import { SANDBOX_MODES, STRATEGIES } from "../contract/footprint.ts";
import { EFFORTS, PROVIDERS } from "../contract/model.ts";
import { parseRule } from "../policy/rule.ts";
import { hooksSchema } from "./hooks.ts";
import { ownServers, pastedServers } from "./server-schema.ts";
import { count, scriptTool, seconds, toolName } from "./tool-schema.ts";
import { isApiCredential, variablesIn } from "./variables.ts";

function checkRule(text: string, context: z.RefinementCtx): void {
  try {
    parseRule(text);
  } catch (error) {
    context.addIssue({ code: "custom", message: messageOf(error) });
  }
}

const rules = z.array(z.string().trim().superRefine(checkRule));
const dollars = z.number().nonnegative("must not be below 0.");
const price = z.strictObject({ input: dollars, output: dollars, cache_read: dollars.optional() });
const baseUrl = z.url({ protocol: /^https?$/, error: "expected an address that starts with https:// or http://." });
const variable = z
  .string()
  .regex(/^[A-Za-z_]\w*\*?$/, "expected a variable's name, such as DATABASE_URL, or its start, such as APP_*.")
  .refine((name) => !isApiCredential(name), "that is your API credential, which no command is given.");

const web = z
  .strictObject({
    allowed_domains: z.array(z.string()).optional(),
    blocked_domains: z.array(z.string()).optional(),
    max_uses: count.optional().describe("Searches, and fetches, in one request"),
  })
  .refine((it) => !(it.allowed_domains && it.blocked_domains), "give allowed_domains or blocked_domains, not both.");

const sandbox = z.strictObject({
  mode: z.enum(SANDBOX_MODES).optional().describe("As --sandbox"),
  read: z.array(z.string().min(1)).optional().describe("More files and folders that sandboxed commands see"),
  env: z.array(variable).optional().describe("More environment variables that sandboxed commands get"),
});

const delegate = z.strictObject({
  model: z.string().optional().describe("The tasks' model; default the conversation's"),
  concurrency: count.optional().describe("The most tasks that run at once; default 6"),
  max_tasks: count.optional().describe("The most tasks in one call; default 32"),
  max_turns: count.optional().describe("The most replies in one task; default 50"),
});

const configSchema = z
  .strictObject({
    $schema: z.string(),
    model: z.string(),
    max_tokens: count.describe("The most tokens in one reply"),
    effort: z.enum(EFFORTS),
    strategy: z.enum(STRATEGIES).describe("How a batch is ordered"),
    concurrency: count.describe("The most calls in flight"),
    provider: z.enum(PROVIDERS).describe("Whose servers run the model"),
    base_url: baseUrl,
    context_window: count.describe("In tokens, for a model that the agent does not know"),
    theme: z.enum(["light", "dark"]),
    accept_edits: z.boolean().describe("As --accept-edits"),
    allow: rules.describe("Calls that run without asking, such as shell(npm test*)"),
    deny: rules.describe("Calls that never run, even with --yes"),
    prices: z.record(z.string(), price).describe("US dollars per million tokens, by model"),
    delegate: z.union([z.boolean(), delegate]).describe("Limits for delegated tasks, or false to offer none"),
    programs: z
      .boolean()
      .describe("Offers run_program, or never does. The default is to offer it when you have tools of your own"),
    sandbox,
    web,
    browser: z.strictObject({ executable: z.string(), headless: z.boolean() }).partial(),
    computer: z.strictObject({ display: z.string() }).partial(),
    tools: z.record(toolName, scriptTool).describe("Programs and scripts, offered as tools"),
    modules: z.array(z.string()).describe("TypeScript or JavaScript files that export tools"),
    mcpServers: pastedServers.describe("MCP servers, pasted as their vendors document them"),
    mcp: ownServers.describe("MCP servers. Their tools are offered as NAME__TOOL"),
    hooks: hooksSchema.optional().catch(undefined).describe("Commands that run at events, in Claude Code's shape"),
    startup_wait_s: seconds.describe("How long the first request waits for servers and modules; default 10"),
  })
  .partial()
  .meta({ title: "parallel-agent config" });
export type ConfigFile = z.output<typeof configSchema>;

export type Owner = "user" | "project";

export function schemaFor(owner: Owner): z.ZodType<ConfigFile> {
  return configSchema.superRefine(({ tools = {}, mcp, mcpServers }, context) =>
    checkCredentials({ mcp, mcpServers, tools: mapValues(tools, ({ env }) => ({ env })) }, owner, context),
  );
}

/** The servers of a project's .mcp.json. */
export const projectServers = pastedServers.superRefine((it, context) => checkCredentials(it, "project", context));

/** Only `env` in the user's own config may name an API credential, so that none is sent anywhere by accident. */
function checkCredentials(value: unknown, owner: Owner, context: z.RefinementCtx, path: PropertyKey[] = []): void {
  for (const [key, inner] of typeof value === "object" && value ? Object.entries(value) : [])
    checkCredentials(inner, owner, context, [...path, Array.isArray(value) ? Number(key) : key]);
  const name = typeof value === "string" ? variablesIn(value).find(isApiCredential) : undefined;
  if (!name || (owner === "user" && path[2] === "env")) return;
  const message = `${name} is your API credential. It can be passed on only in env, in your own config.`;
  context.addIssue({ code: "custom", path, message });
}

/** The config's JSON Schema. Draft 7 is the one that YAML editors know best. */
export function editorSchema(): object {
  return z.toJSONSchema(configSchema, {
    target: "draft-7",
    io: "input",
    override({ jsonSchema, path }) {
      // The loader takes `[sleep, 1]` as it was typed, so an editor must not mark the number.
      const isArgument = path.some((part) => ["run", "args", "env", "headers"].includes(String(part)));
      if (isArgument && jsonSchema.type === "string" && path.at(-1) !== "propertyNames")
        Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
    },
  });
}
