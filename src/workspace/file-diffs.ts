/** What happened to one file, for people to read. */
export interface FileDiff {
  readonly path: string;
  /** Anything but a change of lines, such as `new`, `deleted` or `binary`. */
  readonly notes: readonly string[];
  /** Absent if the file is not text, or was not compared. */
  readonly hunks?: string;
}
