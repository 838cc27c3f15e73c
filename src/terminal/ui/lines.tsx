import { Box, type DOMElement, Transform } from "ink";
import { type ReactNode, useContext, useLayoutEffect, useMemo, useRef } from "react";
import { type Panel, type Style, span } from "../text/line.ts";
import { BrushContext } from "./canvas.tsx";

/** The cells that a `Card` takes from the width. */
export const CARD_MARGIN = 2;

/** Lines that are known to fit, with the terminal's cursor at their caret. */
export function Lines({ lines, caret }: Panel): ReactNode {
  const { paint, placeCaret } = useContext(BrushContext);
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
  // Ink would measure a <Text> again and remember it for ever, which adds up at ten frames a second.
  return (
    <Box ref={box} flexShrink={0}>
      <Transform transform={(_, row) => paint(lines[row] ?? [])}>{lines.map(() => ".").join("\n")}</Transform>
    </Box>
  );
}

/** A panel that has the keys, set off by a bar down its side. */
export function Card({ tone, ...panel }: Panel & { readonly tone: Style }): ReactNode {
  const left = useContext(BrushContext).paint([span("┃", tone)]);
  // Given a new style, Ink turns all four sides back on.
  const bar = useMemo(
    () => ({ left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" }),
    [left],
  );
  return (
    <Box borderStyle={bar} borderTop={false} borderBottom={false} borderRight={false} paddingLeft={1} marginTop={1}>
      <Lines {...panel} />
    </Box>
  );
}
