import type { Hash } from "node:crypto";

/** Returns SHA-256 in hexadecimal. */
export const digestOf = (data: Buffer | string): string => sha256([data]).toString("hex");

/** Returns the first 128 bits of the SHA-256 of all the parts, in 22 characters. */
export const shortDigest = (parts: Iterable<Buffer | string>): string => sha256(parts).toString("base64url", 0, 16);

/** node:crypto is loaded only now, because a run that changes nothing can start without it. */
export const newHash = (): Hash => process.getBuiltinModule("node:crypto").createHash("sha256");

function sha256(parts: Iterable<Buffer | string>): Buffer {
  const hash = newHash();
  for (const part of parts) hash.update(part);
  return hash.digest();
}
