import type { BetaBrowserClickTarget } from "@anthropic-ai/sdk/resources/beta";
import type { Frame, JSHandle, Locator, Page } from "playwright-core";
import { oneLine } from "../../../src/contract/text.ts";
import type { PixelSize } from "../common/inputs.ts";
import { BLANK, originOf } from "./address.ts";
import { tryWithin } from "./call-timer.ts";
import { editableText, labelOf, type Point, receiverAt, sizesOf, valuesOf } from "./in-page.ts";
import { VIEWPORT } from "./launch.ts";

interface NodeFields {
  readonly role: string;
  readonly name?: string;
  readonly text?: string;
  readonly ref?: string;
  readonly url?: string;
}

/** A node of the page's accessibility tree. */
export interface Element extends NodeFields {
  /** `checked`, `level=2`, `placeholder="…"`. */
  readonly states: readonly string[];
  readonly isInteractive: boolean;
  readonly isInView: boolean;
  readonly children: readonly Element[];
}

/** The element that gets an input, as the gate shows it. */
export interface Receiver {
  /** The origin of the frame that holds the element, which may differ from the page's. */
  readonly origin: string;
  readonly label?: string;
}

type Referent = Receiver & { readonly locator: Locator };

export type NewId = (kind: "tab" | "ref") => string;

type Snapshot = string | SnapshotNode;

interface SnapshotNode extends NodeFields, Partial<Record<(typeof STATES)[number], string | number | boolean>> {
  readonly cursor?: string;
  readonly baseURI?: string;
  readonly box?: Point & PixelSize;
  readonly children?: readonly Snapshot[];
}

/** The position, base address and origin of a node's frame, and whether the node's parent is in view. */
interface FrameContext extends Point {
  readonly base: string;
  readonly origin: string;
  readonly isInView: boolean;
}

const STATES = [
  "checked",
  "disabled",
  "expanded",
  "invalid",
  "level",
  "pressed",
  "required",
  "selected",
  "placeholder",
] as const;
const INTERACTIVE =
  /^(button|link|textbox|searchbox|checkbox|radio|combobox|listbox|option|slider|spinbutton|switch|tab|treeitem|menuitem.*)$/;
const HIDDEN = "••••";

/** The elements of one tab. A reference stays with its element, and is never given to another. */
export class Elements {
  readonly #page: Page;
  readonly #newId: NewId;
  #referents = new Map<string, Referent>();
  #refs = new Map<string, string>();

  constructor(page: Page, newId: NewId) {
    this.#page = page;
    this.#newId = newId;
  }

  referent(ref: string): Referent | undefined {
    return this.#referents.get(ref);
  }

  async locate(ref: string): Promise<Referent> {
    const referent = this.#referents.get(ref);
    if (referent && (await referent.locator.count().catch(() => 0)) > 0) return referent;
    throw new Error(`${ref} is stale, or not from this tab. Call read_page or find for fresh references.`);
  }

  /** The element that would get an input now: the target or, for keys, whatever has the focus. */
  receiverOf(target: BetaBrowserClickTarget | undefined): Promise<Receiver> {
    return target?.type === "ref" ? this.locate(target.ref) : receiverIn(this.#page.mainFrame(), target);
  }

  /** Reads the whole page every time, because Playwright honours only the references of its latest snapshot. */
  async read(signal: AbortSignal): Promise<Element[]> {
    const page = this.#page;
    const nodes: Snapshot[] = await page.ariaSnapshotJSON({ mode: "ai", boxes: true, signal, timeout: 0 });
    const passwords = await passwordsIn(page);
    const editables = await editablesIn(page, nodes);
    const known = this.#refs;
    this.#refs = new Map();
    this.#referents = new Map();

    const convert = (node: Snapshot, place: FrameContext): Element => {
      if (typeof node === "string") return convert({ role: "text", text: node }, place);
      const { role, box, cursor } = node;
      const secret = passwordBelow(node, passwords);
      const typed = editables.get(node);
      const [name, text] = [node.name, typed ?? node.text].map((it) => (secret ? it?.replaceAll(secret, HIDDEN) : it));
      const url =
        node.url !== undefined && URL.canParse(node.url, place.base) ? new URL(node.url, place.base).href : node.url;
      const isInView = box?.width && box.height ? overlapsView(box, place) : place.isInView;
      let ref: string | undefined;
      if (node.ref) {
        const identity = JSON.stringify([node.ref, place.origin, role, name, url]);
        const label = `${role} ${JSON.stringify((name ?? text ?? "").slice(0, 200))}${url ? ` (${url})` : ""}`;
        ref = known.get(identity) ?? this.#newId("ref");
        this.#refs.set(identity, ref);
        this.#referents.set(ref, { label, origin: place.origin, locator: page.getByRef(node.ref) });
      }
      const inner = { ...(role === "iframe" ? insideFrame(node, place) : place), isInView };
      const parts = (node.children ?? []).map((child) => convert(child, inner));
      // An editable box's text already holds that of its parts.
      const children = typed === undefined ? parts : parts.flatMap(controlsIn);
      const isInteractive = INTERACTIVE.test(role) || cursor === "pointer" || typed !== undefined;
      return { role, name, text, ref, url, states: statesOf(node), isInteractive, isInView, children };
    };
    const base = await page.evaluate<string>("document.baseURI");
    return nodes.map((node) => convert(node, { x: 0, y: 0, base, origin: originOf(page.url()), isInView: true }));
  }
}

/** A frame that is not from the web belongs to the page around it. */
const frameOrigin = (url: string, outer: string): string => (originOf(url) === BLANK ? outer : originOf(url));

async function receiverIn(frame: Frame, point: Point | undefined, outerOrigin = BLANK): Promise<Receiver> {
  const origin = frameOrigin(frame.url(), outerOrigin);
  // A frame's box is measured from the viewport, however deep it lies.
  const box = point && frame.parentFrame() && (await (await frame.frameElement()).boundingBox());
  const inFrame = point && { x: point.x - (box?.x ?? 0), y: point.y - (box?.y ?? 0) };
  const handle: JSHandle = await frame.evaluateHandle(receiverAt, inFrame);
  try {
    const element = handle.asElement();
    const inner = await element?.contentFrame();
    return inner ? await receiverIn(inner, point, origin) : { origin, label: await element?.evaluate(labelOf) };
  } finally {
    await handle.dispose();
  }
}

function insideFrame({ box, baseURI }: SnapshotNode, place: FrameContext): FrameContext {
  const base = baseURI ?? place.base;
  const origin = frameOrigin(base, place.origin);
  return { ...place, x: place.x + (box?.x ?? 0), y: place.y + (box?.y ?? 0), base, origin };
}

function overlapsView(box: Point & PixelSize, frame: Point): boolean {
  const [x, y] = [frame.x + box.x, frame.y + box.y];
  return x < VIEWPORT.width && y < VIEWPORT.height && x + box.width > 0 && y + box.height > 0;
}

function statesOf(node: SnapshotNode): string[] {
  return STATES.flatMap((state) => {
    const value = node[state];
    if (value === undefined) return [];
    return value === true ? state : `${state}=${JSON.stringify(value)}`;
  });
}

const controlsIn = (element: Element): Element[] =>
  element.isInteractive ? [element] : element.children.flatMap(controlsIn);

/**
 * The text of each contenteditable box, which the snapshot neither marks nor always reads. Asking the page about every
 * node would be slow, so only the nodes that have the size of such a box are asked.
 */
async function editablesIn(page: Page, roots: readonly Snapshot[]): Promise<Map<SnapshotNode, string>> {
  const found = page.frames().map((frame) => tryWithin(2000, frame.locator("[contenteditable]").evaluateAll(sizesOf)));
  const sizes = (await Promise.all(found)).flatMap((it) => it ?? []);
  const hasSizeOfEditable = ({ width, height }: PixelSize): boolean =>
    sizes.some((size) => Math.abs(size.width - width) <= 1 && Math.abs(size.height - height) <= 1);
  const texts = new Map<SnapshotNode, string>();
  const visit = async (node: Snapshot): Promise<void> => {
    if (typeof node === "string") return;
    const { ref, box, children = [] } = node;
    if (ref && box && hasSizeOfEditable(box)) {
      const text = await tryWithin(5000, page.getByRef(ref).evaluate(editableText));
      if (text !== undefined) texts.set(node, oneLine(text));
    }
    await Promise.all(children.map(visit));
  };
  if (sizes.length > 0) await Promise.all(roots.map(visit));
  return texts;
}

// A user may sign in by hand in a visible browser, and the snapshot holds what the screen hides.
async function passwordsIn(page: Page): Promise<Set<string>> {
  const values = page.frames().map((frame) => {
    const found = frame.locator("input[type=password]").evaluateAll(valuesOf);
    return frame === page.mainFrame() ? found : tryWithin(2000, found);
  });
  return new Set((await Promise.all(values)).flatMap((it) => it ?? []).map(oneLine));
}

// A cell or a label takes its name from the field inside it.
function passwordBelow(node: Snapshot, passwords: ReadonlySet<string>): string | undefined {
  if (passwords.size === 0 || typeof node === "string") return undefined;
  if (node.role === "textbox" && node.text && passwords.has(node.text)) return node.text;
  return node.children?.map((child) => passwordBelow(child, passwords)).find(Boolean);
}
