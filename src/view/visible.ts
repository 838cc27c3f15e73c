// Control characters but for line feed and tab, and the characters that reorder text or hide in it.
// The joiners U+200C and U+200D are left alone, since emoji and several scripts need them.
const HIDDEN = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff\u{e0001}]/gu;

/** Makes untrusted text safe for a terminal: whatever could move the cursor or mislead the eye is spelled out. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (character) => {
    if (character === "\r") return "\\r";
    const code = character.codePointAt(0) ?? 0;
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}

/** The same, on one line. */
export function visibleLine(text: string): string {
  return visible(text).replaceAll("\n", "\\n").replaceAll("\t", " ");
}
