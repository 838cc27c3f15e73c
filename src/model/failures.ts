import { TooLongError, UsageError } from "../contract/errors.ts";
import type { Endpoint } from "./endpoint.ts";
import { isOutOfFunds } from "./retry.ts";
import { describeWait, MAX_WAIT_MS, requestedWait } from "./retry-after.ts";
import type { ApiFailure, Failure } from "./sdk-errors.ts";

/** The key, the account or the model is at fault, so any other request would fail in the same way. */
export class AccessError extends Error {}

/** No connection could be made. */
export class UnreachableError extends Error {}

const TOO_LONG = /prompt is too long|context (limit|window)/i;
/** Refused images count as too long a history because they have the same cure: a summary holds no images. */
const REFUSED_IMAGES = /\bimages?\b.*(exceed|too many|max)|too (many|much) (images|media)|could not process image/i;

export function isTooLong({ status, reason }: ApiFailure): boolean {
  return status === 413 || (status === 400 && (TOO_LONG.test(reason) || REFUSED_IMAGES.test(reason)));
}

/** Makes the error that the user sees: one line, with the cause and the next step. */
export function explain(failure: Failure, endpoint: Endpoint): Error {
  const { reason } = failure;
  switch (failure.kind) {
    case "api":
      return explainAnswer(failure, endpoint);
    case "connection":
      return new UnreachableError(
        `${reason}. Check the network, and ${endpoint.nameOption("baseUrl")} or ANTHROPIC_BASE_URL.`,
      );
    case "credentials":
      return new UsageError(
        reason.startsWith("Could not resolve authentication")
          ? "No API key. Set one with `export ANTHROPIC_API_KEY=sk-ant-...`, or run `parallel-agent demo`, which needs none."
          : `Credentials: ${reason}.`,
      );
    default:
      return new Error(`${reason}.`);
  }
}

function explainAnswer(failure: ApiFailure, { nameOption }: Endpoint): Error {
  const { reason, status, headers } = failure;
  if (isTooLong(failure)) return new TooLongError(reason);
  if (status === 401) return new AccessError(`The API key was refused: ${reason}. Check ANTHROPIC_API_KEY.`);
  if (status === 404)
    return new AccessError(`Not found: ${reason}. Check ${nameOption("model")} and ${nameOption("baseUrl")}.`);
  const id = headers?.get("request-id");
  const message = `The API answered ${status ?? "with an error"}: ${reason}${id ? ` (request ${id})` : ""}.`;
  const wait = requestedWait(headers) ?? 0;
  if (wait > MAX_WAIT_MS)
    return new AccessError(`${message} It asks for a wait of ${describeWait(wait)}. Try again after that.`);
  return status === 403 || isOutOfFunds(failure) ? new AccessError(message) : new Error(message);
}
