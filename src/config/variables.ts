import { homedir } from "node:os";
import { mapValues } from "../contract/collections.ts";

/** `${NAME}`, `${env:NAME}`, and either with `:-default`. */
const VARIABLE = /\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
/** Placeholders that another client fills from a prompt or a store of its own, such as `${input:token}`. */
const FOREIGN = /\$\{(?:(?:input|config|command|file):[^-}][^}]*|\{ *(?:secrets|inputs)\.[^}]*\})\}/;

export const variablesIn = (text: string): string[] => [...text.matchAll(VARIABLE)].map(([, name = ""]) => name);

export const isApiCredential = (name: string): boolean =>
  /^(ANTHROPIC_(?!(MODEL|BASE_URL)$)|AWS_BEARER_TOKEN_BEDROCK$)/.test(name);

/** Replaces `${NAME}` and `${NAME:-default}`. Callers expand late, so that an unset variable fails only its own tool. */
export function expand(text: string): string {
  const [foreign] = FOREIGN.exec(text) ?? [];
  if (foreign) throw new Error(`only another client can fill in ${foreign}. Use an environment variable, as \${NAME}`);
  return text.replace(VARIABLE, (_, name: string, fallback: string | undefined) => {
    const value = process.env[name] || (fallback ?? process.env[name]);
    if (value === undefined) throw new Error(`the environment variable ${name} is not set`);
    return value;
  });
}

/** Fills in the names that editors have for folders. It is done at once, so that trust covers the scripts below them. */
export function withFolders(text: string, root: string): string {
  const folders = new Map(Object.entries({ workspaceFolder: root, CLAUDE_PROJECT_DIR: root, userHome: homedir() }));
  return text.replace(VARIABLE, (whole, name: string) => {
    const folder = folders.get(name);
    // The text is expanded again later, when a `$` in a folder's name could spell a variable.
    return folder === undefined || folder.includes("$") ? whole : folder;
  });
}

export const expandAll = (texts: Record<string, string> = {}): Record<string, string> => mapValues(texts, expand);

/** Replaces the values of a template's variables with their names in a message, because the values may be tokens. */
export function withoutValues(message: string, template: string): string {
  return variablesIn(template).reduce((text, name) => {
    const value = process.env[name] ?? "";
    return value.length < 6 ? text : text.replaceAll(value, () => `\${${name}}`);
  }, message);
}
