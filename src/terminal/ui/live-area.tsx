import { stripVTControlCharacters } from "node:util";
import { Box, type BoxProps, renderToString, Text } from "ink";
import type { ReactNode } from "react";
import { CARET, type Card, caretColumn, heightWithGap, type Line, type Size, span } from "../text/line.ts";
import type { Caret, Frame } from "./screen.ts";
import type { Paint } from "./theme.ts";

/** What stands below the scrollback, from top to bottom. */
export interface LiveArea {
  /** The turn under way. */
  activity(size: Size): readonly Line[];
  /** The most rows that the activity keeps above a long card. */
  readonly activityHeight: number;
  readonly card?: Card;
  /** The prompt, and the lines around it. */
  readonly prompt?: readonly Line[];
}

/** With fewer rows than this, the card needs them all. */
const MIN_SHARED_HEIGHT = 18;
/** The cells that a card's bar takes from the width. */
const CARD_MARGIN = 2;
/**
 * Ink parses the styles of every character in every frame, which would be most of a frame's cost, and it caches the
 * size of every text for ever. So it places this marker for each line, and the line then takes the marker's place.
 */
const MARKER = "@";

/** Shares out the window's height, first to the prompt and then to the card, and has Ink lay the sections out. */
export function layOutFrame(area: LiveArea, { width, height }: Size, paint: Paint): Frame {
  const { activity, activityHeight, card, prompt = [] } = area;
  const room = height - heightWithGap(prompt);
  const reserved = card && room >= MIN_SHARED_HEIGHT ? heightWithGap(activity({ width, height: activityHeight })) : 0;
  const inCard = card?.lines({ width: width - CARD_MARGIN, height: room - reserved - 1 }) ?? [];
  const above = activity({ width, height: room - heightWithGap(inCard) - 1 });
  const sections = (
    <Box flexDirection="column">
      <Section lines={above} />
      {card && <Section lines={inCard} {...sideBar(paint([span("┃", card.tone)]))} />}
      <Section lines={prompt} />
    </Box>
  );
  const output = renderToString(sections, { columns: width });
  const lines = [...above, ...inCard, ...prompt];
  let caret: Caret | undefined;
  const rows = (output ? output.split("\n") : []).map((marked, row) => {
    const line = marked.endsWith(MARKER) ? lines.shift() : undefined;
    if (!line) return marked;
    const margin = marked.slice(0, -MARKER.length);
    // A card's caret comes first, and wins over the prompt's.
    if (line.includes(CARET)) caret ??= { row, column: stripVTControlCharacters(margin).length + caretColumn(line) };
    return (margin + paint(line)).trimEnd();
  });
  const extra = Math.max(0, rows.length - height - 1);
  return { rows: rows.slice(extra), caret: caret && { ...caret, row: Math.max(0, caret.row - extra) } };
}

/** Lines that are known to fit, with a gap above them. */
function Section({ lines, ...frame }: { readonly lines: readonly Line[] } & BoxProps): ReactNode {
  if (lines.length === 0) return null;
  return (
    <Box marginTop={1} {...frame}>
      <Text>{lines.map(() => MARKER).join("\n")}</Text>
    </Box>
  );
}

function sideBar(left: string): BoxProps {
  const bar = { left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" };
  return { borderStyle: bar, borderTop: false, borderBottom: false, borderRight: false, paddingLeft: 1 };
}
