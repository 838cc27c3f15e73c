// Ink's dependencies do three slow things as they load, none of which the first frame needs.
import { readFile } from "node:fs/promises";

// In ASCII, symbols and whole Hangul syllables, every character is a grapheme.
const LAZY_SEGMENTER = String.raw`{
  segment(text) {
    if (/^[\x1b -~\xb7\xd7\u2022\u2026\u2190-\u28ff\uac00-\ud7a3]*$/.test(text)) {
      return Array.from(text, (segment, index) => ({ segment, index }));
    }
    return (this.real ??= new Intl.Segmenter()).segment(text);
  },
}`;
const LAZY_EMOJI_TEST = String.raw`{
  test(text) {
    return /\p{Emoji}/u.test(text) && (this.real ??= new RegExp("^\\p{RGI_Emoji}$", "v")).test(text);
  },
}`;

const SEGMENTER = [/new Intl\.Segmenter\([^)]*\)/, LAZY_SEGMENTER];
const PATCHES = [
  [/(string-width|wrap-ansi)[\\/]index\.js$|tokenize(-ansi)?\.js$/, ...SEGMENTER],
  [/string-width[\\/]index\.js$/, String.raw`/^\p{RGI_Emoji}$/v`, LAZY_EMOJI_TEST],
  // Yoga would load all of `fetch` to read the WebAssembly that it holds as a string.
  [/yoga-wasm-base64-esm\.js$/, '"function"!=typeof fetch', "true"],
];

/** An esbuild plugin. Each patch keeps the behaviour, so one that no longer matches costs only time. */
export const quickStart = {
  name: "quick-start",
  setup(bundler) {
    const filter = /node_modules.*(string-width|wrap-ansi|slice-ansi|ansi-tokenize|yoga-layout).*\.js$/;
    bundler.onLoad({ filter }, async ({ path }) => {
      let contents = await readFile(path, "utf8");
      for (const [file, slow, quick] of PATCHES) if (file.test(path)) contents = contents.replace(slow, () => quick);
      return { contents };
    });
  },
};
