import { isAscii, isUtf8 } from "node:buffer";

/** Turns one file's bytes into text and back, and refuses whatever would not survive that. A BOM stays in the text. */
export interface Codec {
  /** Returns a function for one pass over a file in pieces. */
  decoder(): (bytes: Buffer, isLast: boolean) => string;
  encode(text: string): Buffer;
}

export const BOM = "\ufeff";

/** The bytes are not text in the encoding that they were read with. */
export class EncodingError extends Error {
  /** The message without its advice, for a caller that has better advice to give. */
  readonly fault: string;

  constructor(fault: string, advice: string) {
    super(`${fault} ${advice}`);
    this.fault = fault;
  }
}

export async function codecFor(name: string, encoding?: string): Promise<Codec> {
  if (encoding === undefined || /^utf-?8$/i.test(encoding)) return utf8(name);
  // TextDecoder garbles the syllables that CP949 adds to EUC-KR, and encodes nothing but UTF-8.
  const { default: iconv } = await import("iconv-lite");
  if (!iconv.encodingExists(encoding)) {
    throw new Error(`"${encoding}" is not a known encoding. Use a name such as cp949, latin1, utf-16le or utf-16be.`);
  }
  const invalid = (): Error => new EncodingError(`${name} is not valid ${encoding} text.`, "Try another encoding.");
  return {
    decoder() {
      const decoder = iconv.getDecoder(encoding, { stripBOM: false });
      const [checkNul, checkNotUtf8] = [nulCheck(name, invalid), utf8Check(name, encoding)];
      return (bytes, isLast) => {
        checkNotUtf8(bytes, isLast);
        const text = decoder.write(bytes) + (isLast ? (decoder.end() ?? "") : "");
        if (/[\ufffd\ufffe]/.test(text)) throw invalid();
        return checkNul(text);
      };
    },
    encode(text) {
      if (/^utf-?(16|32)$/i.test(encoding))
        throw new Error(`${encoding} does not say which byte order to write. Use ${encoding}le or ${encoding}be.`);
      const roundTrip = (part: string): string =>
        iconv.decode(iconv.encode(part, encoding, { addBOM: false }), encoding, { stripBOM: false });
      if (roundTrip(text) === text) return iconv.encode(text, encoding, { addBOM: false });
      const lost = [...new Set(text)].find((character) => roundTrip(character) !== character);
      throw new Error(`${encoding} cannot hold "${lost}", so ${name} was left as it is. Use other characters.`);
    },
  };
}

export const decodeWhole = (codec: Codec, bytes: Buffer): string => codec.decoder()(bytes, true);

export const withoutBom = (text: string): string => (text.startsWith(BOM) ? text.slice(1) : text);

function utf8(name: string): Codec {
  const invalid = (where = ""): Error =>
    new EncodingError(
      `${name} is not UTF-8 text${where}.`,
      "If it is text, pass its encoding (cp949, latin1, utf-16le); else it is binary.",
    );
  return {
    decoder() {
      const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
      const checkNul = nulCheck(name, invalid);
      let isFirst = true;
      return (bytes, isLast) => {
        let text: string;
        try {
          text = decoder.decode(bytes, { stream: !isLast });
        } catch {
          // In a file that is otherwise UTF-8, the cure is to correct one line, and not to name another encoding.
          const line = isFirst && isLast ? firstInvalidLine(bytes) : 1;
          throw invalid(line > 1 ? ` on line ${line}` : "");
        }
        isFirst = false;
        // The check counts lines for the pieces that follow, which takes longer than all the decoding.
        return isLast && !text.includes("\0") ? text : checkNul(text);
      };
    },
    encode: (text) => Buffer.from(text),
  };
}

function firstInvalidLine(bytes: Buffer): number {
  for (let line = 1, start = 0; ; line++) {
    const end = bytes.indexOf(0x0a, start);
    if (end < 0 || !isUtf8(bytes.subarray(start, end))) return line;
    start = end + 1;
  }
}

/** Returns a function that passes a file's text through in pieces, and throws at its first NUL, naming the line. */
function nulCheck(name: string, wrongEncoding: () => Error): (text: string) => string {
  let line = 1;
  return (text) => {
    const nul = text.indexOf("\0");
    const end = nul < 0 ? text.length : nul;
    for (let at = text.indexOf("\n"); at >= 0 && at < end; at = text.indexOf("\n", at + 1)) line++;
    if (nul < 0) return text;
    // UTF-16 has a NUL beside each Latin letter, so there the encoding is the cause.
    if (line === 1 && /^\0[^\0]\0[^\0]\0/.test(text.slice(nul, nul + 5))) throw wrongEncoding();
    throw new Error(
      `${name} has a NUL byte (0x00) on line ${line}, which text cannot hold. Remove it, unless the file is binary.`,
    );
  };
}

/**
 * Returns a function that sees a file's bytes in pieces, and throws at the end if they were UTF-8 all along. Most
 * legacy encodings accept any bytes, so they would garble such a file without an error.
 */
function utf8Check(name: string, encoding: string): (bytes: Buffer, isLast: boolean) => void {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  const changesAscii = /^(utf|ucs)-?(16|32|2|4)/i.test(encoding);
  let [couldBeUtf8, wouldBeGarbled] = [true, false];
  return (bytes, isLast) => {
    if (!couldBeUtf8) return;
    try {
      couldBeUtf8 = !decoder.decode(bytes, { stream: !isLast }).includes("\0");
    } catch {
      couldBeUtf8 = false;
    }
    wouldBeGarbled ||= changesAscii ? bytes.length > 0 : !isAscii(bytes);
    if (isLast && couldBeUtf8 && wouldBeGarbled)
      throw new Error(`${name} is UTF-8 text, which reading it as ${encoding} would garble. Leave out the encoding.`);
  };
}
