import { Writable } from "node:stream";
import { render } from "ink";
import { createContext, type ReactNode } from "react";
import type { Caret } from "../text/line.ts";
import type { Frame } from "./screen.ts";
import type { Paint } from "./theme.ts";

export interface Brush {
  readonly paint: Paint;
  placeCaret(caret: Caret): void;
}

export const BrushContext = createContext<Brush>({ paint: () => "", placeCaret() {} });

/**
 * Has Ink lay out a frame and hand it over unwritten. Its own writer clears the scrollback when the window shrinks,
 * leaves rows behind when it narrows, and draws nothing where CI is set.
 */
export function inkCanvas(paint: Paint): { compose(content: ReactNode, columns: number): Frame; close(): void } {
  let output = "";
  let caret: Caret | undefined;
  const brush: Brush = {
    paint,
    placeCaret(place) {
      caret = place;
    },
  };
  const sink = new Writable({
    decodeStrings: false,
    write(chunk: string, _encoding, done) {
      output = chunk;
      done();
    },
  });
  // Ink's types ask for a terminal, but it only reads the width and writes. `debug` makes each write a whole frame.
  const stdout = Object.assign(sink, { columns: 80 }) as NodeJS.WriteStream;
  const ink = render(null, { stdout, debug: true, patchConsole: false, isScreenReaderEnabled: false });
  return {
    compose(content, columns) {
      stdout.columns = columns;
      caret = undefined;
      ink.rerender(<BrushContext value={brush}>{content}</BrushContext>);
      return { rows: output ? output.split("\n") : [], caret };
    },
    close: () => ink.unmount(),
  };
}
