import * as z from "zod";
import { matcherSchema } from "./matcher.ts";

const words = z.string().refine((text) => text.trim() !== "", "is empty.");

/** Accepts a single string in place of a list of one item. */
const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((given) => (typeof given === "string" ? [given] : given), z.array(item));

const tool = z.looseObject({
  name: z.string().regex(/^[\w-]{1,64}$/, "takes up to 64 ASCII letters, digits, _ and -."),
  description: z.string().optional(),
  input_schema: z.looseObject({ type: z.literal("object"), properties: z.record(z.string(), z.unknown()).optional() }),
});

const callPattern = z.preprocess(
  (given) => (typeof given === "string" ? { tool: given } : given),
  z.strictObject({ tool: words, input: z.record(z.string(), matcherSchema).default({}) }),
);

const testCase = z
  .strictObject({
    name: words.optional(),
    prompt: words,
    tags: oneOrMore(words).default([]),
    expect: oneOrMore(callPattern).optional(),
    forbid: oneOrMore(callPattern).default([]),
    only: z.boolean().default(false),
    ordered: z.boolean().default(false),
  })
  .refine(
    ({ expect, forbid }) => expect || forbid.length > 0,
    "needs `expect` or `forbid`. `expect: []` means no call.",
  )
  .transform((given) => ({ ...given, name: given.name ?? given.prompt.trim() }));

const variant = z.strictObject({
  system: z.string().optional(),
  add_system: z.string().optional(),
  descriptions: z.record(z.string(), z.string()).default({}),
});

export const suiteSchema = z.strictObject({
  version: z.literal(1).optional(),
  about: z.string().optional(),
  from: words.optional(),
  keep: oneOrMore(words).optional(),
  system: z.string().optional(),
  tools: z.array(tool).default([]),
  repeats: z.int().min(1, "must be 1 or more.").max(1000, "must be 1000 at most.").default(5),
  cases: z.array(testCase).min(1, "needs at least one case."),
  variants: z.record(z.string(), variant).default({}),
});

export type Suite = z.output<typeof suiteSchema>;
export type Case = Suite["cases"][number];
export type CallPattern = Case["forbid"][number];
