import { Box, type DOMElement, renderToString, Transform } from "ink";
import { createContext, type ReactNode, useContext, useLayoutEffect, useRef } from "react";
import { type Caret, type Panel, type Style, span } from "../text/line.ts";
import type { Frame } from "./screen.ts";
import type { Paint } from "./theme.ts";

const FrameContext = createContext<{ paint: Paint; placeCaret(caret: Caret): void }>({
  paint: () => "",
  placeCaret() {},
});

/** Has Ink lay out the live area. The rows are written by `Screen`. */
export function layOutFrame(content: ReactNode, columns: number, paint: Paint): Frame {
  let caret: Caret | undefined;
  const placeCaret = (place: Caret): void => {
    caret = place;
  };
  const output = renderToString(<FrameContext value={{ paint, placeCaret }}>{content}</FrameContext>, { columns });
  return { rows: output ? output.split("\n") : [], caret };
}

/** The cells that a `Card` takes from the width. */
export const CARD_MARGIN = 2;

/** Lines that are known to fit, with the terminal's cursor at their caret. */
export function Lines({ lines, caret }: Panel): ReactNode {
  const { paint, placeCaret } = useContext(FrameContext);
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
      <Transform transform={(_, row) => paint(lines[row] ?? [])}>{lines.map(() => ".").join("\n")}</Transform>
    </Box>
  );
}

/** A panel that takes the keys, marked by a bar down its side. */
export function Card({ tone, ...panel }: Panel & { readonly tone: Style }): ReactNode {
  const left = useContext(FrameContext).paint([span("┃", tone)]);
  const bar = { left, right: "", top: "", bottom: "", topLeft: "", topRight: "", bottomLeft: "", bottomRight: "" };
  return (
    <Box borderStyle={bar} borderTop={false} borderBottom={false} borderRight={false} paddingLeft={1} marginTop={1}>
      <Lines {...panel} />
    </Box>
  );
}
