import { UsageError } from "../contract/errors.ts";
import type { Config } from "./config.ts";

/** The API takes an allowed list or a blocked list, never both. No config may allow a domain that another blocks. */
export function mergeWeb(user: Config["web"] = {}, project: Config["web"] = {}): Config["web"] {
  const { allowed_domains, max_uses } = { ...user, ...project };
  const blocked = [...(user.blocked_domains ?? []), ...(project.blocked_domains ?? [])];
  if (!allowed_domains?.length) return { max_uses, blocked_domains: blocked.length > 0 ? blocked : undefined };
  const host = (domain: string): string => `.${bareDomain(domain).split("/")[0]}`;
  const overlaps = (a: string, b: string): boolean => host(a).endsWith(host(b)) || host(b).endsWith(host(a));
  const clash = allowed_domains.find((domain) => blocked.some((other) => overlaps(domain, other)));
  if (clash)
    throw new UsageError(`web: one config allows ${clash}, and the other blocks it or part of it. Change one.`);
  return { max_uses, allowed_domains };
}

/** The API wants no scheme, and a domain covers its subdomains without a wildcard. */
export const bareDomain = (typed: string): string =>
  typed
    .trim()
    .replace(/^(https?:\/\/)?(\*?\.)?|\/$/gi, "")
    .replace(/^[^/]+/, (host) => host.toLowerCase());
