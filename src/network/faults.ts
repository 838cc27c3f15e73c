import { codeOf, messageOf } from "../contract/errors.ts";

/** Node's codes for a certificate that is self-signed, expired, for another host, or from an unknown authority. */
const CERTIFICATE_CODE = /CERT|UNABLE_TO_VERIFY_LEAF_SIGNATURE/;

/** Lists an error and its causes. `fetch` hides what happened behind "fetch failed", so the last one says the most. */
export function causesOf(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const link of chain) if (link instanceof Error && link.cause) chain.add(link.cause);
  return [...chain];
}

export function isCertificateFault(error: unknown): boolean {
  return causesOf(error).some((cause) => CERTIFICATE_CODE.test(codeOf(cause) ?? ""));
}

/** Says why a connection failed, without a full stop. For a certificate, it also says how to trust one. */
export function describeFault(error: unknown, proxy?: URL): string {
  const root = causesOf(error).at(-1);
  const [message, code] = [messageOf(root), codeOf(root)];
  if (message === "bad port") return "that port is on the Fetch standard's list of blocked ports; use another";
  const reason = code && !message.includes(code) && !code.startsWith("UND_") ? `${message} (${code})`.trim() : message;
  const route = proxy ? `, through the proxy ${proxy.host}` : "";
  const advice = isCertificateFault(error)
    ? ". If your network has its own certificate authority, set NODE_EXTRA_CA_CERTS to the path of its PEM file"
    : "";
  return `${reason}${route}${advice}`;
}
