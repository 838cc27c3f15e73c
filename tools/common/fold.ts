import { type Result, textOf } from "../../src/contract/call.ts";

/** Combines the results of a call's children into one JSON list, in order, followed by their images and PDFs. */
export function foldResults(labels: readonly object[], results: readonly Result[]): Result["content"] {
  let [imagesShown, documentsShown] = [0, 0];
  const rows = results.map((result, index) => {
    const images = result.content.filter(({ type }) => type === "image").map(() => ++imagesShown);
    const documents = result.content.filter(({ type }) => type === "document").map(() => ++documentsShown);
    return JSON.stringify({
      ...labels[index],
      output: textOf(result),
      ...(result.isError && { is_error: true }),
      ...(images.length > 0 && { images }),
      ...(documents.length > 0 && { documents }),
    });
  });
  const media = results.flatMap(({ content }) => content.filter(({ type }) => type === "image" || type === "document"));
  return [{ type: "text", text: `[${rows.join(",\n")}]` }, ...media];
}
