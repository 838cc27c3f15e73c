import { RequestError, TooLongError, UsageError } from "../contract/errors.ts";
import { proxyFor } from "../network/proxy.ts";
import type { Endpoint } from "./client.ts";
import { PROVIDER_FACTS } from "./providers.ts";
import { isNotFound, isOutOfFunds, isTooLong, refusedBlocks } from "./refusals.ts";
import { describeWait, MAX_WAIT_MS, requestedWait } from "./retry.ts";
import type { ApiFailure, Failure } from "./sdk-errors.ts";

/** The key, the account or the model is at fault, so any other request would fail in the same way. */
export class AccessError extends RequestError {}

/** No connection could be made. */
export class UnreachableError extends Error {}

/** Makes the error that the user sees: one line, with the cause and the next step. */
export function explain(failure: Failure, endpoint: Endpoint): Error {
  const { reason } = failure;
  const { credentials, baseUrlVariable } = PROVIDER_FACTS[endpoint.provider];
  switch (failure.kind) {
    case "api":
      return explainAnswer(failure, endpoint);
    case "connection":
      return new UnreachableError(
        `${reason}. Check the network, and ${endpoint.nameOption("baseUrl")} or ${baseUrlVariable}.${proxyAdvice(endpoint)}`,
      );
    case "setup":
      return new AccessError(`${reason}.`);
    case "credentials":
      if (endpoint.provider !== "anthropic") return new UsageError(`${reason}. Check ${credentials}.`);
      return new UsageError(
        reason.startsWith("Could not resolve authentication")
          ? "No API key. Set one with `export ANTHROPIC_API_KEY=sk-ant-...`, or run `parallel-agent demo`, which needs none."
          : `Credentials: ${reason}.`,
      );
    default:
      return new Error(`${reason}.`);
  }
}

function explainAnswer(failure: ApiFailure, endpoint: Endpoint): Error {
  const { reason, status = 0, headers } = failure;
  const { nameOption, provider } = endpoint;
  const { credentials } = PROVIDER_FACTS[provider];
  const id = headers?.get("request-id");
  const answer = `The API answered ${status || "with an error"}: ${reason}`;
  const refused = refusedBlocks(failure);
  const answered = (Kind: typeof RequestError, advice: string): RequestError =>
    new Kind(`${answer}${id ? ` (request ${id})` : ""}.${advice}`, `${answer}.${advice}`, refused);
  if (isOutOfFunds(failure)) return answered(AccessError, " Add credit or raise the spend limit, and try again.");
  if (refused && refused.kind !== "unknown") return answered(RequestError, "");
  if (reason.includes("anthropic-workspace-id"))
    return answered(AccessError, " Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use.");
  if (isTooLong(failure)) return new TooLongError(reason);
  if (status === 401) return new AccessError(`The API key was refused: ${reason}. Check ${credentials}.`);
  if (isNotFound(failure))
    return new AccessError(`Not found: ${reason}. Check ${nameOption("model")} and ${nameOption("baseUrl")}.`);
  if (status >= 300 && status < 400)
    return answered(AccessError, ` Redirects are not followed, so give ${nameOption("baseUrl")} the final address.`);
  const wait = requestedWait(headers) ?? 0;
  if (wait > MAX_WAIT_MS)
    return answered(AccessError, ` It asks for a wait of ${describeWait(wait)}. Try again after that.`);
  // The clouds answer 403 to wrong credentials too. An error without a type may be the proxy's own.
  const advice = provider !== "anthropic" && status === 403 ? ` Check ${credentials}.` : "";
  return answered(status === 403 ? AccessError : RequestError, `${advice}${failure.type ? "" : proxyAdvice(endpoint)}`);
}

/** A proxy on another machine cannot reach a server on this one. */
function proxyAdvice({ client }: Endpoint): string {
  const url = new URL(client.baseURL);
  if (!/^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname) || !proxyFor(url)) return "";
  return ` To reach ${url.hostname} without the proxy, add it to NO_PROXY.`;
}
