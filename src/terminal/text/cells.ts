import stringWidth from "string-width";

// Latin and Russian letters, the symbols that we draw, kana, Han and whole Hangul syllables. Each is a grapheme of known
// width, so the usual text is measured without the segmenter, which is slow to start and to run.
const PLAIN = /^[ -~·×…←-↓⊘─-╿▸○•✓✗⠀-⣿À-ɏА-яぁ-ゖァ-ヺ一-鿿가-힣]*$/;
const FIRST_WIDE = "ぁ".charCodeAt(0);
const PIECE = 256;
const MAX_CACHED_WIDTHS = 10_000;
const cachedWidths = new Map<string, number>();
let segmenter: Intl.Segmenter | undefined;

/** The number of terminal cells that a text without control characters takes. */
export function widthOf(text: string): number {
  let width = 0;
  if (PLAIN.test(text)) {
    for (let index = 0; index < text.length; index++) width += text.charCodeAt(index) >= FIRST_WIDE ? 2 : 1;
    return width;
  }
  for (const grapheme of cachedWidths.has(text) ? [text] : graphemes(text)) width += graphemeWidth(grapheme);
  return width;
}

/** Measuring one emoji is slow, and a long text measures the same few again and again. */
function graphemeWidth(grapheme: string): number {
  const width = cachedWidths.get(grapheme) ?? stringWidth(grapheme);
  if (cachedWidths.size >= MAX_CACHED_WIDTHS) cachedWidths.clear();
  cachedWidths.set(grapheme, width);
  return width;
}

/** What a person sees as single characters. */
export function* graphemes(text: string): Generator<string> {
  if (PLAIN.test(text)) return yield* text;
  segmenter ??= new Intl.Segmenter();
  // In pieces, since the segmenter takes quadratic time over a long text. A piece's last grapheme may be unfinished.
  for (let start = 0; start < text.length; ) {
    const split = /[\ud800-\udbff]/.test(text.charAt(start + PIECE - 1));
    const end = start + PIECE + (split ? 1 : 0);
    const found = Array.from(segmenter.segment(text.slice(start, end)), ({ segment }) => segment);
    if (end < text.length && found.length > 1) found.pop();
    for (const grapheme of found) start += grapheme.length;
    yield* found;
  }
}
