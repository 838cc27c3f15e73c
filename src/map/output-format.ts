import type { End, Ledger } from "./ledger.ts";
import type { Row } from "./rows.ts";

/** How results are laid out in the output file. */
export interface OutputFormat {
  /** Lines are appended as rows end. Otherwise the whole file is written anew from time to time. */
  readonly grows: boolean;
  /** The whole file. Returns the digests by which it is known again, if it cannot be known by its lines. */
  write(results: Iterable<readonly [Row, End]>, put: (text: string) => void): string[];
  line(row: Row, end: End): string;
  /** Whether all that the file holds came from this job, so that replacing it loses nothing. */
  isOwn(path: string, ledger: Ledger): boolean;
}
