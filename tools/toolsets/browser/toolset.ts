import * as z from "zod";
import type { Config } from "../../../src/config/config.ts";
import type { DeniedTexts, Tool, ToolOutput, Toolset } from "../../../src/contract/tool.ts";
import { defineMember } from "../common/member.ts";
import { Browser } from "./browser.ts";
import { BrowserDriver } from "./driver.ts";
import { findBrowser } from "./launch.ts";
import { members, onTab } from "./members.ts";
import { type BrowserPlan, type CallToPlan, nameOf, planAction, planNavigation, planObservation } from "./plan.ts";

const TOOLSET = { name: "browser", skipText: "Not executed: an earlier action in this turn failed." };

/**
 * Finds the browser now, so that a missing one is a usage error, but starts it only with the first call.
 * `denied` holds the origins that the user's rules deny, which a page may not reach by itself either.
 */
export function openBrowser(
  { executable, headless = true }: Config["browser"] = {},
  denied: DeniedTexts = { patterns: [], has: () => false },
): Toolset {
  const browser = new Browser({ executable: findBrowser(executable), headless, denied });
  const driver = new BrowserDriver(browser);
  const member = <Input>(
    name: string,
    schema: z.ZodType<Input>,
    planFor: (call: CallToPlan<Input>) => BrowserPlan | Promise<BrowserPlan>,
  ): Tool =>
    defineMember({
      toolset: TOOLSET,
      name,
      input: schema,
      async plan(input, earlier) {
        const { intent, ...plan } = await planFor({ browser, input, earlier });
        return {
          ...plan,
          async run(context) {
            const output = await driver.answer({ name, input }, intent, context);
            const isCancelled = intent.action && browser.cancelled && !output.isError;
            return withNotes(isCancelled ? askToRepeat(output) : output, browser);
          },
        };
      },
    });

  const tools = [
    member("navigate", onTab.extend({ url: z.string() }), planNavigation),
    ...members((name, effect, schema, say) =>
      member(name, schema, (call) =>
        effect === "acts"
          ? planAction(call, name, (it) => say(call.input, it))
          : planObservation(call, say(call.input, nameOf(call.input.target)), effect === "scrolls"),
      ),
    ),
  ];
  return { definition: driver.toJSON(), tools, close: () => browser.close() };
}

// The result is an error, because later calls of the batch depend on an action that the page has not carried out.
function askToRepeat({ content }: ToolOutput): ToolOutput {
  const text = "The page asked for confirmation and got Cancel. To answer OK, send the same call again.";
  return { content: [...content.slice(1), { type: "text", text }], isError: true };
}

/** Notes join a result's text. A result without text, such as a screenshot or the list of tabs, leaves them for the next. */
function withNotes(output: ToolOutput, { session }: Browser): ToolOutput {
  const last = output.content.findLast(({ type }) => type === "text");
  if (last?.type !== "text" || !session) return output;
  const text = [last.text, ...session.takeNotes()].join("\n");
  return { ...output, content: output.content.map((block) => (block === last ? { ...last, text } : block)) };
}
