import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { attempt } from "../../src/contract/errors.ts";
import { statFieldsOf } from "../../src/workspace/lock.ts";
import { isWithheld } from "./environment.ts";

// No child is given the agent's credentials, but `ps` and /proc show the environment with which any process of the same
// user started. So the agent erases them from its own, and removes them from output, for its parents still have theirs.

/** Local servers take any word as a key, and that word may well stand in honest output. */
const MIN_LENGTH = 12;
const PLACEHOLDER = "[the agent's credential]";

function ownCredentials(): [name: string, value: string][] {
  return Object.entries(process.env).flatMap(([name, value]) =>
    value && /KEY$|TOKEN$|SECRET$|HEADERS$/.test(name) && isWithheld(name) ? [[name, value]] : [],
  );
}

/** Overwrites the credentials in the memory that Linux shows as /proc/PID/environ. `process.env` keeps them. */
export function eraseCredentialsFromProc(): void {
  const credentials = ownCredentials();
  if (process.platform !== "linux" || credentials.length === 0) return;
  attempt(() => {
    // Field 50 is the address of the environment.
    const address = Number(statFieldsOf("self")[47]);
    if (!Number.isSafeInteger(address) || address === 0) return;
    const environment = Buffer.concat([Buffer.alloc(1), readFileSync("/proc/self/environ")]);
    const memory = openSync("/proc/self/mem", "r+");
    try {
      for (const [name, value] of credentials) {
        const entry = `${name}=${value}\0`;
        const start = environment.indexOf(`\0${entry}`);
        if (start < 0) continue;
        // Setting a variable makes the C library keep a copy elsewhere.
        process.env[name] = value;
        writeSync(memory, "\0".repeat(Buffer.byteLength(entry)), address + start);
      }
    } finally {
      closeSync(memory);
    }
  });
}

/**
 * Passes a program's output on without the agent's credentials, unless the user has given them to that program.
 * Call `flush` at the end, because bytes that could be the start of one are held until more arrive.
 */
export function credentialFilter(
  env: Readonly<Record<string, string>>,
  onOutput: (bytes: Buffer) => void,
): { add(bytes: Buffer): void; flush(): void } {
  const given = Object.values(env);
  const secrets = ownCredentials()
    .filter(([, value]) => value.length >= MIN_LENGTH && !given.includes(value))
    .map(([, value]) => Buffer.from(value));
  let held: Buffer = Buffer.alloc(0);
  return {
    add(bytes) {
      let text = held.length > 0 ? Buffer.concat([held, bytes]) : bytes;
      for (const secret of secrets.filter((it) => text.includes(it)))
        text = Buffer.from(text.toString("latin1").replaceAll(secret.toString("latin1"), PLACEHOLDER), "latin1");
      const end = text.length - Math.max(0, ...secrets.map((secret) => unfinishedLength(text, secret)));
      held = Buffer.from(text.subarray(end));
      if (end > 0) onOutput(text.subarray(0, end));
    },
    flush() {
      if (held.length > 0) onOutput(held);
    },
  };
}

/** The length of the longest start of `secret` with which `text` ends. */
function unfinishedLength(text: Buffer, secret: Buffer): number {
  for (let length = Math.min(text.length, secret.length - 1); length > 0; length--)
    if (secret.compare(text, text.length - length, text.length, 0, length) === 0) return length;
  return 0;
}
