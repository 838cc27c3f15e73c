/** `trust` is for a container that is a sandbox already: checks ask, run unconfined and overlap. */
export const SANDBOX_MODES = ["auto", "off", "trust"] as const;
export type SandboxMode = (typeof SANDBOX_MODES)[number];
