import type { Resolved } from "../../../src/config/config.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf } from "../../../src/contract/json.ts";
import { displayPath } from "../../../src/workspace/identity.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import { definedTool, responseText, type ToolHost } from "../defined/tool.ts";
import { HostPool } from "./host-pool.ts";

/** Loads a file that exports tools. If the file cannot be loaded, or a tool is malformed, it warns and goes on. */
export function openModule(spec: Resolved<{ path: string }>, { root, warn, changed }: SourceContext): ToolSource {
  const shown = displayPath(root, spec.path);
  const pool = new HostPool(spec.path, root, new TrustedCode(spec, root));
  const files = spec.files.map(({ path }) => path);
  const host: ToolHost = { origin: `module:${shown}`, files, send: (...args) => pool.send(...args) };
  let tools: UserTool[] = [];
  const load = async (): Promise<void> => {
    if (spec.files[0]?.digest === null) throw new Error("there is no such file");
    const definitions: unknown[] = JSON.parse(responseText(await pool.loaded));
    tools = definitions.flatMap((data) => {
      try {
        return definedTool(data, host);
      } catch (error) {
        warn(`${fieldsOf(data).name || "A tool"} in ${shown} is left out: ${messageOf(error)}`);
        return [];
      }
    });
    changed();
  };
  const started = load().catch((error) => {
    const reason = messageOf(error).replace(/\nRequire stack.*/s, "");
    warn(`The module ${shown} is left out: ${reason.replace(/\s+/g, " ")}`);
    void pool.close();
  });
  return { name: `The module ${shown}`, started, tools: () => tools, close: () => pool.close() };
}
