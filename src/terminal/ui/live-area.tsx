import { stripVTControlCharacters } from "node:util";
import { Box, type BoxProps, renderToString, Transform } from "ink";
import { createContext, type ReactNode, useContext } from "react";
import { CARET, type Card, caretColumn, type Line, type Size, type Style, span } from "../text/line.ts";
import { type ActivityOptions, activityLines, heightWithGap } from "../view/conversation-lines.ts";
import type { ConversationView } from "../view/conversation-view.ts";
import { TASK_LIST_HEIGHT } from "../view/task-lines.ts";
import type { Caret, Frame } from "./screen.ts";
import type { Paint } from "./theme.ts";

/** What the owner of a display puts below the running turn. */
export interface Controls extends Pick<ActivityOptions, "hint" | "asking"> {
  readonly card?: Card;
  readonly prompt?: readonly Line[];
}

interface LiveAreaProps extends Controls, ActivityOptions {
  readonly size: Size;
  /** Absent when the running turn is not shown. */
  readonly turn?: ConversationView;
}

const CALL_LINES_ABOVE_CARD = 4;
/** With fewer rows than this, the card needs them all. */
const MIN_SHARED_HEIGHT = 18;
/** The cells that a card's bar takes from the width. */
const CARD_MARGIN = 2;

/** Shares out the window's height: first to the prompt, then to the card, and then to the running turn. */
function LiveArea({ size: { width, height }, turn, card, prompt = [], ...options }: LiveAreaProps): ReactNode {
  const activity = (height: number): Line[] => (turn ? activityLines(turn, { width, height }, options) : []);
  const room = height - heightWithGap(prompt);
  // Running calls or tasks stay in view above a long card.
  const isShared = card && room >= MIN_SHARED_HEIGHT && turn?.batch.by.running.size;
  const wanted = turn?.batch.tasks.size ? TASK_LIST_HEIGHT : CALL_LINES_ABOVE_CARD;
  const reserved = isShared ? heightWithGap(activity(wanted)) : 0;
  const inCard = card?.lines({ width: width - CARD_MARGIN, height: room - reserved - 1 }) ?? [];
  return (
    <Box flexDirection="column">
      <Section lines={activity(room - heightWithGap(inCard) - 1)} />
      {card && <CardSection lines={inCard} tone={card.tone} />}
      <Section lines={prompt} />
    </Box>
  );
}

const FrameContext = createContext<{ paint: Paint; markerFor(line: Line): string }>({
  paint: () => "",
  markerFor: () => "",
});

/** Lines that are known to fit, with a gap above them. */
function Section({ lines, ...frame }: { readonly lines: readonly Line[] } & BoxProps): ReactNode {
  const { markerFor } = useContext(FrameContext);
  if (lines.length === 0) return null;
  // Ink caches the size of every text for ever, which leaks at ten frames a second. So it measures placeholder dots.
  return (
    <Box marginTop={1} {...frame}>
      <Transform transform={(_, row) => markerFor(lines[row] ?? [])}>{lines.map(() => ".").join("\n")}</Transform>
    </Box>
  );
}

function CardSection({ lines, tone }: { readonly lines: readonly Line[]; readonly tone: Style }): ReactNode {
  const left = useContext(FrameContext).paint([span("┃", tone)]);
  const bar = { left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" };
  const sides = { borderTop: false, borderBottom: false, borderRight: false };
  return <Section lines={lines} borderStyle={bar} {...sides} paddingLeft={1} />;
}

/** Has Ink lay out the live area. The rows are written by `Screen`. */
export function layOutFrame(props: LiveAreaProps, paint: Paint): Frame {
  // Ink parses the styles of every character in every frame, which would be most of a frame's cost. So it places a short
  // marker for each line, and the line then takes the marker's place.
  const lines: Line[] = [];
  const markerFor = (line: Line): string => `@${lines.push(line) - 1}`;
  const output = renderToString(
    <FrameContext value={{ paint, markerFor }}>
      <LiveArea {...props} />
    </FrameContext>,
    { columns: props.size.width },
  );
  let caret: Caret | undefined;
  const rows = (output ? output.split("\n") : []).map((marked, row) => {
    const [margin = "", index] = marked.split("@");
    const line = lines[Number(index)] ?? [];
    // A card's caret comes first, and wins over the prompt's.
    if (line.includes(CARET)) caret ??= { row, column: stripVTControlCharacters(margin).length + caretColumn(line) };
    return (margin + paint(line)).trimEnd();
  });
  const extra = Math.max(0, rows.length - props.size.height - 1);
  return { rows: rows.slice(extra), caret: caret && { ...caret, row: Math.max(0, caret.row - extra) } };
}
