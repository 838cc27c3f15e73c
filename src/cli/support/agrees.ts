import { createInterface } from "node:readline";

/** Asks a yes-or-no question on the terminal. Anything but a yes is a no. */
export function agrees(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    lines.on("close", () => resolve(false));
    // ㅛ is what the y key types in Korean input mode.
    lines.question(question, (answer) => {
      resolve(/^(y|yes|ㅛ|네|예)$/i.test(answer.trim()));
      lines.close();
    });
  });
}
