/**
 * The text of a script that runs in a process or a thread of its own. It is imported, and not read from a file, so that
 * it stays part of a program that bundles the library. .config/entries.mjs lists the scripts.
 */
declare module "#embedded/*" {
  const source: string;
  export default source;
}
