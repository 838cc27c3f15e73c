import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import { type ResultBlock, textOf } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { imageBlock } from "../../common/image.ts";

/** Converts a server's result to the API's blocks. Content that the API cannot take is replaced by a note. */
export async function outputOf({ content, structuredContent, isError = false }: CallToolResult): Promise<ToolOutput> {
  const blocks = await Promise.all(content.map(blockOf));
  const repeats =
    structuredContent === undefined || isRepeatedIn(content, textOf({ content: blocks }), structuredContent);
  return { content: repeats ? blocks : [...blocks, text(JSON.stringify(structuredContent))], isError };
}

const text = (text: string): ResultBlock => ({ type: "text", text });

async function blockOf(block: ContentBlock): Promise<ResultBlock> {
  switch (block.type) {
    case "text":
      return text(block.text);
    case "image":
      return image(block.data);
    case "audio":
      return text(`[Audio (${block.mimeType}) left out: the model cannot hear it.]`);
    case "resource_link":
      return text(`[Resource ${block.name}: ${block.uri}${block.description ? `, ${block.description}` : ""}]`);
    case "resource": {
      const { resource } = block;
      if ("text" in resource) return text(`[Resource ${resource.uri}]\n${resource.text}`);
      const { uri, mimeType = "binary", blob } = resource;
      if (mimeType.startsWith("image/")) return image(blob);
      if (mimeType.startsWith("text/")) return text(`[Resource ${uri}]\n${Buffer.from(blob, "base64")}`);
      return text(`[Resource ${uri} left out: ${Buffer.byteLength(blob, "base64")} bytes of ${mimeType}.]`);
    }
  }
}

function image(base64: string): Promise<ResultBlock> {
  return imageBlock(Buffer.from(base64, "base64"), "it").catch((error) =>
    text(`[Image left out: ${messageOf(error)}]`),
  );
}

/** Most servers send their structured result as content too, as JSON or bare. Sending both would double its cost. */
function isRepeatedIn(content: readonly ContentBlock[], contentText: string, structured: unknown): boolean {
  const json = JSON.stringify(structured);
  const values = structured && typeof structured === "object" ? Object.values(structured) : [];
  const [only] = values;
  if (values.length === 1 && (only === contentText || JSON.stringify(only) === JSON.stringify(content))) return true;
  try {
    return [json, values.length === 1 && JSON.stringify(only)].includes(JSON.stringify(JSON.parse(contentText)));
  } catch {
    return false;
  }
}
