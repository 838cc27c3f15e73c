// Control characters but for line feed and tab, and the characters that reorder text or hide in it.
// The two joiners and the selectors of emoji style are left alone, since emoji and several scripts need them.
const HIDDEN = /(?!\n|\t|\u200c|\u200d|\ufe0e|\ufe0f)[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu;

/** Makes untrusted text safe for a terminal: whatever could move the cursor or mislead the eye is spelled out. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (character) => {
    if (character === "\r") return "\\r";
    const code = character.codePointAt(0) ?? 0;
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}

/** Like `visible`, but keeps the text on one line. */
export function visibleLine(text: string): string {
  return visible(text).replaceAll("\n", "\\n").replaceAll("\t", " ");
}

/** A dumb terminal understands no escape sequences. */
export const isDumb = (): boolean => process.env.TERM === "dumb";
