// Recognises the errors that waiting does not cure. Few servers give them a code, and gateways change their status,
// so most of them can be told only by the server's words.
import type { ApiFailure } from "./sdk-errors.ts";

const TOO_LONG_CODES = ["exceed_context_size_error", "context_length_exceeded", "request_too_large"];
/** The words of Anthropic and Bedrock, of vLLM and OpenRouter, and of llama.cpp. */
const TOO_LONG = /(prompt|input) is too long|maximum (context|model) length|exceeds the available context size/i;
const MENTIONS_WINDOW = /context (limit|window)/i;
/** Refused images count as too long a history because they have the same cure: a summary holds no images. */
const REFUSED_IMAGES = /\bimages?\b.*(exceed|too many|max)|too (many|much) (images|media)|maximum of \d+ PDF pages/i;

export function isTooLong(failure: ApiFailure): boolean {
  const { status, reason } = failure;
  if (status === 413 || hasCode(failure, TOO_LONG_CODES) || TOO_LONG.test(reason)) return true;
  return status === 400 && (MENTIONS_WINDOW.test(reason) || REFUSED_IMAGES.test(reason));
}

const NO_FUNDS_CODES = ["enforced_spend_limit_reached", "billing_error", "budget_exceeded", "insufficient_quota"];
const NO_FUNDS =
  /credit balance is too low|specified (workspace )?API usage limits|insufficient (balance|credits)|budget has been exceeded/i;

/** A spend limit or an empty balance may come with the status of a rate limit, or of a fault in one request. */
export function isOutOfFunds(failure: ApiFailure): boolean {
  return failure.status === 402 || hasCode(failure, NO_FUNDS_CODES) || NO_FUNDS.test(failure.reason);
}

/** Bedrock answers 400, where other servers answer 404. */
export function isNotFound({ status, reason }: ApiFailure): boolean {
  return status === 404 || /model identifier is invalid|on-demand throughput isn.t supported/i.test(reason);
}

const hasCode = ({ type, code }: ApiFailure, codes: readonly string[]): boolean =>
  codes.some((known) => known === type || known === code);

const REFUSED_MEDIA = /\.(pdf|image|document)\.source\b|could not process (pdf|image)|the pdf specified/i;

/** The API cannot use one image or PDF of the request. */
export function isRefusedMedia({ status, reason }: ApiFailure): boolean {
  return status === 400 && REFUSED_MEDIA.test(reason);
}
