// Recognises the errors that waiting does not cure. Few servers give them a code, and gateways change their status,
// so most of them can be told only by the server's words.
import type { BlockPosition, RefusedBlocks } from "../contract/errors.ts";
import type { ApiFailure } from "./sdk-errors.ts";

const TOO_LONG_CODES = [
  "exceed_context_size_error",
  "context_length_exceeded",
  "request_too_large",
  "request_json_values_limit_exceeded",
];
/** The words of Anthropic and Bedrock, of vLLM and OpenRouter, and of llama.cpp. */
const TOO_LONG = /(prompt|input) is too long|maximum (context|model) length|exceeds the available context size/i;
const MENTIONS_WINDOW = /context (limit|window)/i;
/** Too many images count as too long a history because they have the same cure: a summary holds no images. */
const TOO_MUCH_MEDIA = /\bimages?\b.*(exceed|too many|max)|too (many|much) (images|media)|maximum of \d+ PDF pages/i;

export function isTooLong(failure: ApiFailure): boolean {
  const { status, reason } = failure;
  if (status === 413 || hasCode(failure, TOO_LONG_CODES) || TOO_LONG.test(reason)) return true;
  return status === 400 && (MENTIONS_WINDOW.test(reason) || TOO_MUCH_MEDIA.test(reason));
}

const NO_FUNDS_CODES = [
  "enforced_spend_limit_reached",
  "contract_spend_limit_reached",
  "billing_error",
  "budget_exceeded",
  "insufficient_quota",
];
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

const KINDS_BY_CODE = new Map<string | undefined, RefusedBlocks["kind"]>([
  ["document_text_limit_exceeded", "document"],
  ["image_dimensions_too_large", "image"],
  ["media_processing_failed", "media"],
  ["media_download_failed", "media"],
]);

const KINDS_BY_WORDS: readonly (readonly [RefusedBlocks["kind"], RegExp])[] = [
  ["thinking", /signature.*thinking|thinking.*(signature|cannot be modified)|invalid .?data.? in .?redacted_thinking/i],
  ["document", /\.(pdf|document)\.source\b|could not process pdf|the pdf specified/i],
  ["image", /\.image\.source\b|could not process image/i],
  // A model without vision, in the words of llama.cpp, OpenRouter and vLLM.
  ["image", /image input is not supported|support image input|not a multimodal model|at most 0 image/i],
];

/**
 * Says which blocks of the request the server cannot use. The error's code decides where there is one. An error that
 * blames the request without saying what in it is `unknown`, since every gateway has words of its own.
 */
export function refusedBlocks(failure: ApiFailure): RefusedBlocks | undefined {
  const { status, code, reason, paths = [] } = failure;
  if (isOutOfFunds(failure)) return undefined;
  const positions = (paths.length > 0 ? paths : [reason]).flatMap(positionIn);
  const kind = KINDS_BY_CODE.get(code) ?? KINDS_BY_WORDS.find(([, words]) => words.test(reason))?.[0];
  if (kind) return { kind, positions, reason };
  const blamesRequest =
    [400, 415, 422].includes(status ?? 0) || (status === 500 && /image|vision|multimodal/i.test(reason));
  if (!blamesRequest || isTooLong(failure)) return undefined;
  return { kind: positions.length > 0 && status === 400 ? "other" : "unknown", positions, reason };
}

/** Reads a path such as `messages.2.content.0.tool_result.content.1`. */
function positionIn(text: string): BlockPosition[] {
  const found = /messages\.(\d+)(?:\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?)?/.exec(text) ?? [];
  const [message, block, part] = found.slice(1).map((index) => (index ? Number(index) : undefined));
  return message === undefined ? [] : [{ message, block, part }];
}
