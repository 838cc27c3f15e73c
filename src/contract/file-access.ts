/** How a running tool reaches files. */
export interface FileAccess {
  /** The real path that a path from the model names. */
  resolve(path: string): string;
  /** Replaces a file's bytes (`undefined`: there is no such file yet), so that it can be previewed and undone. */
  updateFile(path: string, change: (before: Buffer | undefined) => Buffer, encoding?: string): Promise<void>;
}
