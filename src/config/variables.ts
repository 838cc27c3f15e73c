const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

export const variablesIn = (text: string): string[] => [...text.matchAll(VARIABLE)].map(([, name = ""]) => name);

export const isApiCredential = (name: string): boolean => /^ANTHROPIC_(?!(MODEL|BASE_URL)$)/.test(name);

/** Replaces `${NAME}` and `${NAME:-default}`. It is called only when the text is needed, so an unset one fails alone. */
export function expand(text: string): string {
  return text.replace(VARIABLE, (_, name: string, fallback: string | undefined) => {
    const value = process.env[name] || (fallback ?? process.env[name]);
    if (value === undefined) throw new Error(`the environment variable ${name} is not set`);
    return value;
  });
}

export function expandAll(texts: Readonly<Record<string, string>> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, expand(text)]));
}

/** A message with the values of a template's variables, which may be tokens, put back as their names. */
export function withoutValues(message: string, template: string): string {
  return variablesIn(template).reduce((text, name) => {
    const value = process.env[name] ?? "";
    return value.length < 6 ? text : text.replaceAll(value, () => `\${${name}}`);
  }, message);
}
