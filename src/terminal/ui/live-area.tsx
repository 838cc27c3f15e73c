import { Box, type BoxProps, type DOMElement, renderToString, Transform } from "ink";
import { createContext, type ReactNode, useContext, useLayoutEffect, useRef } from "react";
import { type Caret, type Line, type Panel, type Size, type Style, span } from "../text/line.ts";
import type { Frame } from "./screen.ts";
import type { Paint } from "./theme.ts";

export interface LiveAreaProps {
  readonly size: Size;
  /** The turn under way. */
  readonly activity: (size: Size) => readonly Line[];
  /** The most rows that the activity keeps above a long card. */
  readonly activityHeight: number;
  /** The gate or the inspector. */
  readonly card?: { readonly tone: Style; readonly panel: (size: Size) => readonly Panel[] };
  /** The prompt, and the lines under it. */
  readonly prompt?: readonly Panel[];
}

/** With fewer rows than this, the card needs them all. */
const MIN_SHARED_HEIGHT = 18;

/** Shares out the window's height: first the prompt, then the card, then the activity. */
export function LiveArea({
  size: { width, height },
  activity,
  activityHeight,
  card,
  prompt = [],
}: LiveAreaProps): ReactNode {
  const room = height - taken(prompt);
  const reserved =
    card && room >= MIN_SHARED_HEIGHT ? taken([{ lines: activity({ width, height: activityHeight }) }]) : 0;
  const panels = card?.panel({ width: width - CARD_MARGIN, height: room - reserved - 1 }) ?? [];
  const lines = activity({ width, height: room - taken(panels) - 1 });
  return (
    <Box flexDirection="column">
      <Section panels={[{ lines }]} />
      {card && <Card tone={card.tone} panels={panels} />}
      <Section panels={prompt} />
    </Box>
  );
}

/** The rows of a section, with the gap above it. */
function taken(panels: readonly Panel[]): number {
  const rows = panels.reduce((sum, { lines }) => sum + lines.length, 0);
  return rows > 0 ? rows + 1 : 0;
}

/** Panels one below the other. Ink works out where each one's caret then is. */
function Section({ panels, ...frame }: { readonly panels: readonly Panel[] } & BoxProps): ReactNode {
  if (taken(panels) === 0) return null;
  const filled = panels.flatMap((panel, place) => (panel.lines.length > 0 ? { place, panel } : []));
  return (
    <Box flexDirection="column" marginTop={1} {...frame}>
      {filled.map(({ place, panel }) => (
        <Lines key={place} {...panel} />
      ))}
    </Box>
  );
}

const FrameContext = createContext<{ paint: Paint; markerFor(line: Line): string; placeCaret(caret: Caret): void }>({
  paint: () => "",
  markerFor: () => "",
  placeCaret() {},
});

/** Has Ink lay out the live area. The rows are written by `Screen`. */
export function layOutFrame(content: ReactNode, columns: number, paint: Paint): Frame {
  let caret: Caret | undefined;
  // A card's caret comes first, and wins over the prompt's.
  const placeCaret = (place: Caret): void => {
    caret ??= place;
  };
  // Ink parses the styles of every character in every frame, which would be most of a frame's cost. So it places a short
  // marker for each line, and the line then takes the marker's place.
  const lines: Line[] = [];
  const markerFor = (line: Line): string => `@${lines.push(line) - 1}`;
  const frame = <FrameContext value={{ paint, markerFor, placeCaret }}>{content}</FrameContext>;
  const output = renderToString(frame, { columns });
  const filled = (row: string): string => row.replace(/@(\d+)$/, (_, index) => paint(lines[index] ?? [])).trimEnd();
  return { rows: output ? output.split("\n").map(filled) : [], caret };
}

/** The cells that a `Card` takes from the width. */
const CARD_MARGIN = 2;

/** Lines that are known to fit, with the terminal's cursor at their caret. */
function Lines({ lines, caret }: Panel): ReactNode {
  const { markerFor, placeCaret } = useContext(FrameContext);
  const box = useRef<DOMElement>(null);
  useLayoutEffect(() => {
    if (!caret) return;
    let { row, column } = caret;
    for (let node = box.current ?? undefined; node; node = node.parentNode) {
      row += node.yogaNode?.getComputedTop() ?? 0;
      column += node.yogaNode?.getComputedLeft() ?? 0;
    }
    placeCaret({ row, column });
  });
  // Ink caches the size of every <Text> for ever, which leaks at ten frames a second. So it gets placeholder dots.
  return (
    <Box ref={box} flexShrink={0}>
      <Transform transform={(_, row) => markerFor(lines[row] ?? [])}>{lines.map(() => ".").join("\n")}</Transform>
    </Box>
  );
}

/** A panel that takes the keys, marked by a bar down its side. */
function Card({ tone, panels }: { readonly tone: Style; readonly panels: readonly Panel[] }): ReactNode {
  const left = useContext(FrameContext).paint([span("┃", tone)]);
  const bar = { left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" };
  const sides = { borderTop: false, borderBottom: false, borderRight: false };
  return <Section panels={panels} borderStyle={bar} {...sides} paddingLeft={1} />;
}
