import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { read } from "../support/batch.ts";
import { sandbox, scratch } from "../support/sandbox.ts";

test("over https, a certificate is verified and one connection serves the whole turn", async () => {
  const [key, cert] = ["key", "cert"].map((name) => join(scratch(), name));
  const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], {
    stdio: "ignore",
  });
  const box = await sandbox([{ calls: [read("a")] }, "한글"]);
  let connections = 0;
  const front = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    connections++;
    const back = connect(Number(new URL(box.server.url).port), "127.0.0.1");
    for (const end of [socket, back]) end.on("error", () => {});
    socket.pipe(back).pipe(socket);
  }).listen(0, "127.0.0.1");
  await once(front, "listening");
  onTestFinished(() => void front.close());
  const args = ["run", "-q", "--base-url", `https://127.0.0.1:${front.address().port}`, "go"];

  expect((await box.run(args, { env: { NODE_EXTRA_CA_CERTS: cert } })).stdout).toBe("한글\n");
  expect(connections).toBe(1);
  expect(await box.run(args)).toMatchObject({ code: 1, stderr: expect.stringContaining("SELF_SIGNED") });
  expect(box.server.requests).toHaveLength(2);
});
