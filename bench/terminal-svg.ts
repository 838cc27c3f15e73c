import type { IBufferCell } from "@xterm/headless";
import type { Terminal } from "../test/support/terminal.ts";

/** Cells that stand together and look alike. */
interface Run {
  readonly column: number;
  readonly look: string;
  readonly background: string | undefined;
  text: string;
  cells: number;
}

export interface Window {
  readonly title: string;
  readonly rows: readonly (readonly Run[])[];
}

const CELL = { width: 8.4, height: 18 };
const [PADDING, TITLE_BAR, GAP] = [16, 30, 14];
const FONT = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace";
const BASIC = ["#484f58", "#ff7b72", "#56d364", "#e3b341", "#58a6ff", "#bc8cff", "#56d4dd", "#d0d7de"];

/** The emulator's rows from `first` to `last` of its scrollback and window, as they look now. */
export function capture({ emulator }: Terminal, title: string, first: number, last: number): Window {
  const rows = Array.from({ length: last - first + 1 }, (_, index) => {
    const line = emulator.buffer.active.getLine(first + index);
    const runs: Run[] = [];
    for (let column = 0; column < emulator.cols; column++) {
      const cell = line?.getCell(column);
      const background = cell && !cell.isBgDefault() ? colourOf(cell.getBgColor(), cell.isBgRGB()) : undefined;
      if (!cell?.getChars() || !(background || cell.getChars().trim())) continue;
      const [text, cells, look, run] = [cell.getChars(), cell.getWidth(), lookOf(cell), runs.at(-1)];
      // Another font may supply a symbol, at another width, so each kind is placed by itself.
      const isAlike = run && (run.text.at(-1) === text || /^[!-~]+$/.test(run.text + text));
      const gap = run ? column - run.column - run.cells : 0;
      if (isAlike && run.look === look && run.background === background && gap === 0)
        Object.assign(run, { text: run.text + text, cells: run.cells + cells });
      else runs.push({ column, look, background, text, cells });
    }
    return runs;
  });
  return { title, rows };
}

/** Terminal windows, one below the other. */
export function svgOf(windows: readonly Window[], columns: number): string {
  const width = Math.ceil(columns * CELL.width + 2 * PADDING);
  let top = 0;
  const drawn = windows.map(({ title, rows }) => {
    const height = TITLE_BAR + rows.length * CELL.height + 2 * PADDING;
    const parts = [
      `<g transform="translate(0 ${top})"><rect width="${width}" height="${height}" rx="8" fill="#0d1117"/>`,
      `<text x="${width / 2}" y="20" text-anchor="middle" font-size="12" fill="#8b949e">${escaped(title)}</text>`,
      `<rect y="${TITLE_BAR}" width="${width}" height="1" fill="#30363d"/>`,
      ...rows.map((runs, row) => runs.map((run) => runSvg(run, TITLE_BAR + PADDING + row * CELL.height)).join("")),
      "</g>",
    ];
    top += height + GAP;
    return parts.join("\n");
  });
  const size = `width="${width}" height="${top - GAP}" viewBox="0 0 ${width} ${top - GAP}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="${FONT}" font-size="14" fill="#e6edf3">\n${drawn.join("\n")}\n</svg>\n`;
}

/** Strokes are drawn as shapes, as terminals draw them, so that they join up in any font. */
function runSvg({ column, look, background, text, cells }: Run, y: number): string {
  const x = PADDING + column * CELL.width;
  const length = (cells * CELL.width).toFixed(1);
  if (text[0] === "━") return `<rect x="${x.toFixed(1)}" y="${y + 7}" width="${length}" height="4"${look}/>`;
  const stroke = { "┃": 3, "│": 1 }[text];
  if (stroke) return `<rect x="${(x + 3).toFixed(1)}" y="${y}" width="${stroke}" height="${CELL.height}"${look}/>`;
  const fitted = cells > 1 ? ` textLength="${length}"` : "";
  const box = `x="${x.toFixed(1)}" y="${y}" width="${length}" height="${CELL.height}" shape-rendering="crispEdges"`;
  const letters = `<text x="${x.toFixed(1)}" y="${y + 14}"${fitted}${look}>${escaped(text)}</text>`;
  return (background ? `<rect ${box} fill="${background}"/>` : "") + (text.trim() ? letters : "");
}

function lookOf(cell: IBufferCell): string {
  const fill = cell.isFgPalette() ? ` fill="${colourOf(cell.getFgColor())}"` : "";
  return `${fill}${cell.isBold() ? ' font-weight="bold"' : ""}${cell.isItalic() ? ' font-style="italic"' : ""}`;
}

/** The 256 colours: sixteen by name, a cube of six levels, and a ramp of greys. */
function colourOf(index: number, isExact = false): string {
  if (isExact) return `#${index.toString(16).padStart(6, "0")}`;
  if (index < 16) return BASIC[index % 8] ?? "inherit";
  const level = (unit: number): number => [0, 95, 135, 175, 215, 255][Math.floor((index - 16) / unit) % 6] ?? 0;
  return `rgb(${[36, 6, 1].map((unit) => (index < 232 ? level(unit) : 8 + (index - 232) * 10)).join(",")})`;
}

const escaped = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
