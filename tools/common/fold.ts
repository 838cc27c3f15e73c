import { type Result, textOf } from "../../src/contract/call.ts";

/** Combines the results of a call's children into one JSON list, in order, followed by their images. */
export function foldResults(labels: readonly object[], results: readonly Result[]): Result["content"] {
  let shown = 0;
  const rows = results.map((result, index) => {
    const images = result.content.filter(({ type }) => type === "image").map(() => ++shown);
    return JSON.stringify({
      ...labels[index],
      output: textOf(result),
      ...(result.isError && { is_error: true }),
      ...(images.length > 0 && { images }),
    });
  });
  const images = results.flatMap(({ content }) => content.filter(({ type }) => type === "image"));
  return [{ type: "text", text: `[${rows.join(",\n")}]` }, ...images];
}
