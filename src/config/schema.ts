import * as z from "zod";
import { messageOf } from "../contract/errors.ts";
import { SANDBOX_MODES, STRATEGIES } from "../contract/footprint.ts";
import { EFFORTS, PROVIDERS } from "../contract/model.ts";
import { parseRule } from "../policy/rule.ts";
import { hooksSchema } from "./hooks.ts";
import { ownServers, pastedServers } from "./server-schema.ts";
import { count, scriptTool, seconds, toolName } from "./tool-schema.ts";
import { isApiCredential, variablesIn } from "./variables.ts";

const rules = z.array(
  z
    .string()
    .trim()
    .superRefine((text, context) => {
      try {
        parseRule(text);
      } catch (error) {
        context.addIssue({ code: "custom", message: messageOf(error) });
      }
    }),
);

const dollars = z.number().nonnegative("must not be below 0.");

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
  env: z
    .array(
      z
        .string()
        .regex(/^[A-Za-z_]\w*\*?$/, "expected a variable's name, such as DATABASE_URL, or its start, such as APP_*.")
        .refine((name) => !isApiCredential(name), "that is your API credential, which no command is given."),
    )
    .optional()
    .describe("More environment variables that sandboxed commands get"),
});

const delegate = z.strictObject({
  model: z.string().optional().describe("The tasks' model; default the conversation's"),
  concurrency: count.optional().describe("The most tasks that run at once; default 6"),
  max_tasks: count.optional().describe("The most tasks in one call; default 32"),
  max_turns: count.optional().describe("The most replies in one task; default 50"),
});

export const configSchema = z
  .strictObject({
    $schema: z.string().optional(),
    model: z.string().optional(),
    max_tokens: count.optional().describe("The most tokens in one reply"),
    effort: z.enum(EFFORTS).optional(),
    strategy: z.enum(STRATEGIES).optional().describe("How a batch is ordered"),
    concurrency: count.optional().describe("The most calls in flight"),
    provider: z.enum(PROVIDERS).optional().describe("Whose servers run the model"),
    base_url: z
      .url({ protocol: /^https?$/, error: "expected an address that starts with https:// or http://." })
      .optional(),
    context_window: count.optional().describe("In tokens, for a model that the agent does not know"),
    theme: z.enum(["light", "dark"]).optional(),
    accept_edits: z.boolean().optional().describe("As --accept-edits"),
    allow: rules.optional().describe("Calls that run without asking, such as shell(npm test*)"),
    deny: rules.optional().describe("Calls that never run, even with --yes"),
    prices: z
      .record(z.string(), z.strictObject({ input: dollars, output: dollars, cache_read: dollars.optional() }))
      .optional()
      .describe("US dollars per million tokens, by model"),
    delegate: z
      .union([z.boolean(), delegate])
      .optional()
      .describe("Limits for delegated tasks, or false to offer none"),
    programs: z
      .boolean()
      .optional()
      .describe("Offers run_program, or never does. The default is to offer it when you have tools of your own"),
    sandbox: sandbox.optional(),
    web: web.optional(),
    browser: z.strictObject({ executable: z.string().optional(), headless: z.boolean().optional() }).optional(),
    computer: z.strictObject({ display: z.string().optional() }).optional(),
    tools: z.record(toolName, scriptTool).optional().describe("Programs and scripts, offered as tools"),
    modules: z.array(z.string()).optional().describe("TypeScript or JavaScript files that export tools"),
    mcpServers: pastedServers.optional().describe("MCP servers, pasted as their vendors document them"),
    mcp: ownServers.optional().describe("MCP servers. Their tools are offered as NAME__TOOL"),
    hooks: hooksSchema.optional().catch(undefined).describe("Commands that run at events, in Claude Code's shape"),
    startup_wait_s: seconds.optional().describe("How long the first request waits for servers and modules; default 10"),
  })
  .meta({ title: "parallel-agent config" });
export type ConfigFile = z.output<typeof configSchema>;

export type Owner = "user" | "project";

export function schemaFor(owner: Owner): z.ZodType<ConfigFile> {
  return configSchema.superRefine(({ tools, mcp, mcpServers }, context) => {
    const check = credentialCheck(owner, context);
    check({ mcp, mcpServers }, []);
    for (const [name, { env }] of Object.entries(tools ?? {})) check(env, ["tools", name, "env"]);
  });
}

/** Only `env` in the user's own config may name an API credential, so that none is sent anywhere by accident. */
export function credentialCheck(owner: Owner, context: z.RefinementCtx) {
  return function check(value: unknown, path: (string | number)[]): void {
    if (typeof value === "object" && value) {
      for (const [key, inner] of Object.entries(value))
        check(inner, [...path, Array.isArray(value) ? Number(key) : key]);
    }
    const name = typeof value === "string" ? variablesIn(value).find(isApiCredential) : undefined;
    if (!name || (owner === "user" && path[2] === "env")) return;
    const message = `${name} is your API credential. It can be passed on only in env, in your own config.`;
    context.addIssue({ code: "custom", path, message });
  };
}

/** The config's JSON Schema. Draft 7 is the one that YAML editors know best. */
export function editorSchema(): object {
  return z.toJSONSchema(configSchema, {
    target: "draft-7",
    io: "input",
    override({ jsonSchema, path }) {
      // The loader takes `[sleep, 1]` as it was typed, so an editor must not mark the number.
      const isArgument = path.some((part) => ["run", "args", "env", "headers"].includes(String(part)));
      if (isArgument && jsonSchema.type === "string" && path.at(-1) !== "propertyNames") {
        Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
      }
    },
  });
}
