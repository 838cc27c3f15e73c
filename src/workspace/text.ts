/** Turns one file's bytes into text and back, and refuses whatever would not survive that. A BOM stays in the text. */
export interface Codec {
  /** Returns a function for one pass over a file in pieces. */
  decoder(): (bytes: Buffer, isLast: boolean) => string;
  encode(text: string): Buffer;
}

export const BOM = "\ufeff";

export async function codecFor(name: string, encoding?: string): Promise<Codec> {
  if (encoding === undefined || /^utf-?8$/i.test(encoding)) return utf8(name);
  // TextDecoder garbles the syllables that CP949 adds to EUC-KR, and encodes nothing but UTF-8.
  const { default: iconv } = await import("iconv-lite");
  if (!iconv.encodingExists(encoding)) {
    throw new Error(`"${encoding}" is not a known encoding. Use a name such as cp949, latin1, utf-16le or utf-16be.`);
  }
  return {
    decoder() {
      const decoder = iconv.getDecoder(encoding, { stripBOM: false });
      return (bytes, isLast) => {
        const text = decoder.write(bytes) + (isLast ? (decoder.end() ?? "") : "");
        if (/[\0\ufffd\ufffe]/.test(text))
          throw new Error(`${name} is not valid ${encoding} text. Try another encoding.`);
        return text;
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
  const notUtf8 = (): Error =>
    new Error(
      `${name} is not UTF-8 text. If it is text, pass its encoding (cp949, latin1, utf-16le); else it is binary.`,
    );
  return {
    decoder() {
      const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
      return (bytes, isLast) => {
        if (bytes.includes(0)) throw notUtf8();
        try {
          return decoder.decode(bytes, { stream: !isLast });
        } catch {
          throw notUtf8();
        }
      };
    },
    encode: (text) => Buffer.from(text),
  };
}
