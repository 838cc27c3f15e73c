import { Box } from "ink";
import type { ReactNode } from "react";
import type { Line, Panel, Size, Style } from "../text/line.ts";
import { CARD_MARGIN, Card, Lines } from "./frame.tsx";

export interface LiveAreaProps {
  readonly size: Size;
  /** The turn under way. */
  readonly activity: (size: Size) => readonly Line[];
  /** The most rows that the activity keeps above a long card. */
  readonly activityHeight: number;
  /** The gate or the inspector. */
  readonly card?: { readonly tone: Style; readonly panel: (size: Size) => Panel };
  /** The prompt, and the lines under it. */
  readonly prompt?: Panel;
}

/** With fewer rows than this, the card needs them all. */
const MIN_SHARED_HEIGHT = 18;

/** Shares out the window's height: first the prompt, then the card, then the activity. */
export function LiveArea({
  size: { width, height },
  activity,
  activityHeight,
  card,
  prompt,
}: LiveAreaProps): ReactNode {
  const taken = (panel?: Panel): number => (panel?.lines.length ? panel.lines.length + 1 : 0);
  const room = height - taken(prompt);
  const reserved =
    card && room >= MIN_SHARED_HEIGHT ? taken({ lines: activity({ width, height: activityHeight }) }) : 0;
  const panel = card?.panel({ width: width - CARD_MARGIN, height: room - reserved - 1 });
  const lines = activity({ width, height: room - taken(panel) - 1 });
  return (
    <Box flexDirection="column">
      <Section lines={lines} />
      {card && panel && <Card tone={card.tone} {...panel} />}
      {prompt && <Section lines={prompt.lines} caret={panel?.caret ? undefined : prompt.caret} />}
    </Box>
  );
}

function Section(panel: Panel): ReactNode {
  if (panel.lines.length === 0) return null;
  return (
    <Box marginTop={1}>
      <Lines {...panel} />
    </Box>
  );
}
