import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import type { ServerProcess } from "../../process/server-process.ts";

const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

/** The client's own stdio transport cannot give a server a process group, and so leaves `npx`'s children running. */
export class ResidentTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  closeReason: string | undefined;
  readonly #resident: ServerProcess;

  constructor(resident: ServerProcess) {
    this.#resident = resident;
  }

  async start(): Promise<void> {
    const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
    this.#resident.child.stdout?.on("data", (bytes: Buffer) => {
      try {
        buffer.append(bytes);
      } catch {
        this.closeReason = "it sent a message of over 64 MB";
        return this.#resident.kill("SIGKILL");
      }
      for (;;) {
        try {
          const message = buffer.readMessage();
          if (!message) return;
          this.onmessage?.(message);
        } catch {
          // Some servers log to stdout. A line that is not a message is skipped.
        }
      }
    });
    void this.#resident.ended.then((how) => {
      this.closeReason ??= how;
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#resident.child.stdin?.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return this.#resident.stop();
  }
}
