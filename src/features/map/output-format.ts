import type { EndRecord, MapState } from "./map-state.ts";
import type { Row } from "./rows.ts";

/** How results are laid out in the output file. */
export interface OutputFormat {
  /** Writes the whole file, and returns the digests by which `isOwn` will recognise it. */
  write(results: Iterable<readonly [Row, EndRecord]>, put: (text: string) => void): string[];
  /** Formats one row to be appended, with its digest. A format without this is rewritten whole from time to time. */
  line?(row: Row, end: EndRecord): { readonly text: string; readonly digest: string };
  /** Whether all that the file holds came from this job, so that replacing it loses nothing. */
  isOwn(path: string, state: MapState): boolean;
}
