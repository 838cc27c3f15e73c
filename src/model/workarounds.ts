import { schemaInstruction } from "../contract/answer.ts";
import { callsIn, pastCallsTool, type RequestBody } from "../contract/model.ts";

/** A part of a valid request that some servers refuse, and a way to do without it. */
export interface Workaround {
  /** Matches the server's error message. No server has a code for these errors. */
  readonly refusal: RegExp;
  /** It must be false once `change` has been made, or the request would be sent again without end. */
  appliesTo(body: RequestBody): boolean;
  change(body: RequestBody): Partial<RequestBody>;
  readonly notice?: string;
}

const TOO_COMPLEX =
  /too complex|compiled grammar|grammar compilation|too many (optional )?parameters|structured.outputs?/i;

const withoutStrict: Workaround = {
  refusal: new RegExp(`\\bstrict\\b|${TOO_COMPLEX.source}`, "i"),
  appliesTo: ({ tools = [] }) => tools.some((tool) => "strict" in tool && tool.strict !== undefined),
  change: ({ tools }) => ({ tools: tools?.map((tool) => ("strict" in tool ? { ...tool, strict: undefined } : tool)) }),
  notice: "The server refused strict tools, so they are sent without strict. Their input is still checked here.",
};

/** The request's system prompt, followed by its answer's schema in words. */
export const systemWithSchema = ({ system = [], output_config }: RequestBody): RequestBody["system"] => [
  ...(typeof system === "string" ? [{ type: "text" as const, text: system }] : system),
  { type: "text", text: schemaInstruction(output_config?.format?.schema) },
];

const withoutFormat: Workaround = {
  refusal: new RegExp(`output_(config\\.)?format|output_config: Extra inputs|${TOO_COMPLEX.source}`, "i"),
  appliesTo: ({ output_config }) => Boolean(output_config?.format),
  change: (body) => ({
    output_config: body.output_config?.effort ? { effort: body.output_config.effort } : undefined,
    system: systemWithSchema(body),
  }),
  notice:
    "The server refused the answer's schema, so the schema is put in the prompt instead. The answer is still checked here.",
};

const calledTools = ({ messages }: RequestBody): string[] =>
  messages.flatMap(({ content }) => (typeof content === "string" ? [] : callsIn(content).map(({ name }) => name)));

/** A conversation without tools holds a call once it has been summarised. Bedrock wants a tool for every call. */
const withPastTools: Workaround = {
  refusal: /toolConfig field must be defined|without `?tools=?`? param/i,
  appliesTo: (body) => !body.tools?.length && calledTools(body).length > 0,
  change: (body) => ({ tools: [...new Set(calledTools(body))].map(pastCallsTool) }),
};

/** If schemas are too complex in sum, the tools give way first, since a wrong call is cheaper to repair than an answer. */
export const WORKAROUNDS: readonly Workaround[] = [withoutStrict, withoutFormat, withPastTools];
