const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

export const variablesIn = (text: string): string[] => [...text.matchAll(VARIABLE)].map(([, name = ""]) => name);

export const isApiCredential = (name: string): boolean => /^ANTHROPIC_(?!(MODEL|BASE_URL)$)/.test(name);

/** Replaces `${NAME}` and `${NAME:-default}`. Callers expand late, so that an unset variable fails only its own tool. */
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

/** Replaces the values of a template's variables with their names in a message, because the values may be tokens. */
export function withoutValues(message: string, template: string): string {
  return variablesIn(template).reduce((text, name) => {
    const value = process.env[name] ?? "";
    return value.length < 6 ? text : text.replaceAll(value, () => `\${${name}}`);
  }, message);
}
