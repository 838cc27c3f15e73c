// These functions are sent to the page as text, so each uses nothing but its argument and the page's globals.
// biome-ignore-all lint/performance/useDomNodeTextContent: only the text that is shown is wanted

/** The parts of the DOM that are used here. TypeScript's DOM library would add its globals to the whole program. */
export interface PageElement {
  readonly tagName: string;
  readonly type?: string;
  readonly value?: string;
  readonly innerText?: string;
  readonly labels?: ArrayLike<PageElement> | null;
  readonly maxLength?: number;
  readonly checked?: boolean;
  readonly multiple?: boolean;
  readonly isContentEditable?: boolean;
  readonly options?: ArrayLike<Field["options"][number]>;
  readonly shadowRoot: Root | null;
  readonly parentElement: PageElement | null;
  getAttribute(name: string): string | null;
  closest(selector: string): PageElement | null;
  checkVisibility(): boolean;
  getBoundingClientRect(): { width: number; height: number };
  click(): void;
  scrollIntoView(options: object): void;
}

export type Point = Readonly<Record<"x" | "y", number>>;

export interface Field {
  readonly kind: string;
  readonly value: string;
  readonly maxLength: number;
  readonly options: readonly { value: string; label: string; disabled: boolean; selected: boolean }[];
}

interface Root {
  readonly children: ArrayLike<PageElement>;
  querySelectorAll(selector: string): ArrayLike<PageElement>;
  readonly activeElement: PageElement | null;
  elementFromPoint(x: number, y: number): PageElement | null;
}

declare const document: Root & {
  contentType: string;
  body: PageElement | null;
  querySelector(selector: string): PageElement | null;
};
declare function requestAnimationFrame(callback: () => void): void;

export const nextFrame = (): Promise<void> =>
  new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve())));

/** The element at a point or, without one, the element that has the focus. */
export function receiverAt(point: Point | undefined): PageElement | null {
  let found: PageElement | null = null;
  for (let root: Root | null = document; root; root = found.shadowRoot) {
    const inner: PageElement | null = point ? root.elementFromPoint(point.x, point.y) : root.activeElement;
    if (!inner || inner === found) break;
    found = inner;
  }
  return found;
}

export function labelOf(inner: PageElement): string {
  const element = inner.closest("a, button, [role=button]") ?? inner;
  const tag = element.tagName.toLowerCase();
  if (tag === "html" || tag === "body") return "the page itself";
  const name =
    element.getAttribute("aria-label") ||
    element.labels?.[0]?.innerText ||
    element.innerText ||
    element.getAttribute("placeholder") ||
    (element.type === "submit" ? element.value : element.getAttribute("name"));
  return `${tag} ${JSON.stringify((name ?? "").trim().slice(0, 80))}`;
}

export function textsOf(): { whole: string; main: string; type: string } {
  const main = document.querySelector("main, [role=main]") ?? document.querySelector("article");
  // innerText leaves out what is inside components and text areas.
  const parts = [document.body?.innerText ?? ""];
  const roots: Root[] = [document];
  for (const root of roots) {
    for (const element of Array.from(root.querySelectorAll("*"))) {
      if (element.tagName === "TEXTAREA" && element.value && element.checkVisibility())
        parts.push(`(In a text area)\n${element.value}`);
      if (!element.shadowRoot) continue;
      roots.push(element.shadowRoot);
      const shown = Array.from(element.shadowRoot.children).filter((child) => child.checkVisibility());
      const text = shown.map((child) => child.innerText ?? "").join("\n");
      if (text.trim()) parts.push(`(In <${element.tagName.toLowerCase()}>)\n${text.trim()}`);
    }
  }
  return { whole: parts.join("\n\n"), main: main?.innerText ?? "", type: document.contentType };
}

export const valuesOf = (fields: PageElement[]): string[] => fields.map(({ value }) => value ?? "");

export const sizesOf = (elements: PageElement[]): { width: number; height: number }[] =>
  elements.map((element) => element.getBoundingClientRect()).map(({ width, height }) => ({ width, height }));

/** The text of an editable box. Nothing for any other element, including the parts of such a box. */
export const editableText = (element: PageElement): string | undefined =>
  element.isContentEditable && !element.parentElement?.isContentEditable ? element.innerText : undefined;

export function fieldOf(element: PageElement): Field {
  const isSelect = element.tagName === "SELECT";
  const isNative = element.tagName === "INPUT";
  const selectKind = element.multiple ? "multi-select" : "select";
  const options = isSelect ? Array.from(element.options ?? []) : [];
  return {
    kind: isSelect ? selectKind : ((isNative ? element.type : element.getAttribute("role")) ?? ""),
    value: element.value ?? "",
    maxLength: element.maxLength !== undefined && element.maxLength >= 0 ? element.maxLength : Infinity,
    options: options.map(({ value, label, disabled, selected }) => ({ value, label, disabled, selected })),
  };
}

/** Clicks a checkbox, and returns false if a native one did not change. A custom one may change later. */
export function activate(element: PageElement): boolean {
  const before = element.checked;
  element.click();
  return element.tagName !== "INPUT" || element.checked !== before;
}

export const centre = (element: PageElement): void =>
  element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
