import type { End, Ledger } from "./ledger.ts";
import type { Row } from "./rows.ts";

/** How results are laid out in the output file. */
export interface OutputFormat {
  /** The whole file. Returns the digests by which it is known again. */
  write(results: Iterable<readonly [Row, End]>, put: (text: string) => void): string[];
  /** One row and its digest, if lines can be appended as rows end. Otherwise the file is written anew from time to time. */
  line?(row: Row, end: End): { readonly text: string; readonly mark: string };
  /** Whether all that the file holds came from this job, so that replacing it loses nothing. */
  isOwn(path: string, ledger: Ledger): boolean;
}
