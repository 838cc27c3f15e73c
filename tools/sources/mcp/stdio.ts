import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import type { ServerProcess } from "../../process/server-process.ts";

const MAX_MESSAGE_BYTES = 64 * 2 ** 20;

/** The client's own stdio transport cannot give a server a process group, and so leaves `npx`'s children running. */
export class ProcessTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  closeReason: string | undefined;
  readonly #server: ServerProcess;

  constructor(server: ServerProcess) {
    this.#server = server;
  }

  async start(): Promise<void> {
    const buffer = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
    this.#server.child.stdout?.on("data", (bytes: Buffer) => {
      try {
        buffer.append(bytes);
      } catch {
        this.closeReason = "it sent a message of over 64 MB";
        return this.#server.kill("SIGKILL");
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
    void this.#server.ended.then((how) => {
      this.closeReason ??= how;
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#server.child.stdin?.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return this.#server.stop();
  }
}
