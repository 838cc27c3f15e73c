const PLACEHOLDER = /(\\|\$)?\{([A-Za-z_][\w.-]*)\}/g;

/** The inputs that a template names. `${HOME}`, `\{name}` and other programs' braces, as in `%{http_code}`, are text. */
export function namesIn(template: string, inputs: readonly string[]): string[] {
  return [...template.matchAll(PLACEHOLDER)].flatMap(({ 1: mark, 2: name = "", index }) =>
    mark || (!inputs.includes(name) && /[%{@^]/.test(template[index - 1] ?? "")) ? [] : name,
  );
}

/** Fills a template once for each item of a list, or not at all if a value is absent. Braces in a value stay text. */
export function fill(template: string, inputs: readonly string[], values: Readonly<Record<string, unknown>>): string[] {
  const names = [...new Set(namesIn(template, inputs))];
  let choices: ReadonlyMap<string, string>[] = [new Map()];
  for (const name of names) {
    const texts = textsOf(values[name]);
    choices = choices.flatMap((chosen) => texts.map((text) => new Map([...chosen, [name, text]])));
  }
  return choices.map((chosen) =>
    template.replace(PLACEHOLDER, (whole, mark: string | undefined, name: string) =>
      mark === "\\" ? whole.slice(1) : mark ? whole : (chosen.get(name) ?? whole),
    ),
  );
}

export function textsOf(value: unknown): string[] {
  if (value === undefined || value === null) return [];
  return [value].flat().map((item) => (typeof item === "string" ? item : JSON.stringify(item)));
}
