/** SHA-256, in hexadecimal. node:crypto is loaded only now, since a run that changes nothing can start without it. */
export function digestOf(data: Buffer | string): string {
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(data).digest("hex");
}
