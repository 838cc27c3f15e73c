import { createHash } from "node:crypto";

/** 128 bits of a SHA-256 over the parts in turn. */
export function digest(parts: Iterable<string | Buffer>): string {
  const hash = createHash("sha256");
  for (const part of parts) hash.update(part);
  return hash.digest().toString("base64url", 0, 16);
}
