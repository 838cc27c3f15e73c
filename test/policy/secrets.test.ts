import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { read, search, shell, workbench } from "../support/batch.ts";
import { sandbox, writeAll } from "../support/sandbox.ts";
import { PRIVATE_KEY } from "../support/walls.ts";

const named = (names) => Object.fromEntries(names.map((name) => [name, "MARK"]));
const SECRETS = {
  ...named([
    ...[
      "serviceAccountKey.json",
      "my-app-firebase-adminsdk-x1.json",
      "terraform.tfvars.json",
      "terraform.tfstate.backup",
    ],
    ...["user_accessKeys.csv", "kubeconfig.yaml", ".databrickscfg", ".m2/settings.xml", ".oci/config", ".zsh_history"],
    ...["a/.git/modules/m/config", ".terraform.d/credentials.tfrc.json", ".parallel-agent-123-abc"],
    ...[
      ".credentials.json.swp",
      "#.env#",
      "#secrets.yaml#",
      "secrets.yaml~",
      "secrets.yaml.~2~",
      "server.pem.20240101",
    ],
    ...[
      "credentials (1).json",
      "credentials - Copy.json",
      "credentials - 복사본.json",
      "Copy of id_rsa",
      "secrets_old.yaml",
    ],
    ...[".npmrc.bak2", "secrets.yaml.gz", ".aws.bak/config"],
  ]),
  "notes.txt": `MARK\n${PRIVATE_KEY}`,
  "key.ts": `${PRIVATE_KEY}MARK`,
  "account.json": JSON.stringify({ MARK: 1, private_key: PRIVATE_KEY }),
  "values.yaml": `MARK: |\n${PRIVATE_KEY.replace(/^/gm, "  ").replaceAll("\n", "\r\n")}`,
  encrypted: `MARK\n${PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n")}`,
};
const ORDINARY = {
  ...named([
    "keys.ts",
    "id_rsa_utils.py",
    ".env.d.ts",
    "locales/en/credentials.json",
    "src/credentials/Makefile",
    "src/credentials/a.dart",
    "token.py",
    "secrets.ts.bak",
    "credentials.go",
    "src/secrets/vault.rs",
    "service-account.ts",
    "locales/auth.json",
  ]),
  ...named(["id_rsa.pub", "keyboard.json", "tokens.json", "environment.yml", ".parallel-agent/config.yaml"]),
  "pem.ts": `// MARK\nconst HEADER = "-----BEGIN ${"PRIVATE"} KEY-----\\n";\n`,
  "cert.crt": `MARK\n${PRIVATE_KEY.replaceAll("PRIVATE KEY", "CERTIFICATE")}`,
};
const bench = () => workbench({ files: { ...SECRETS, ...ORDINARY }, permissions: {} });

test.each(Object.keys(SECRETS))("%s asks, by tool and by command", async (path) => {
  const asks = expect.stringContaining("reads a secret");
  expect(await bench().run(read(path), shell(`cat './${path}'`))).toEqual([asks, asks]);
});

test("ordinary files are read unasked, and they alone are searched", async () => {
  const { run } = bench();
  const paths = Object.keys(ORDINARY);
  expect(await run(...paths.map((path) => read(path)))).toEqual(Object.values(ORDINARY));
  const [found] = await run(search({ pattern: "MARK" }));
  expect(found.match(/^[^:\n]+(?=:\d)/gm).sort()).toEqual(paths.sort());
});

test("a workspace inside a secret folder is all secret, and so are the agent's folders in a workspace", async () => {
  const box = await sandbox([
    { calls: [read("config")] },
    "ok",
    { calls: [search({ pattern: "private words|MARK" })] },
  ]);
  writeAll(box.home, { ".kube/config": "MARK", notes: "MARK" });
  await box.run(["run", "--cwd", join(box.home, ".kube"), "private words"]);
  await box.run(["run", "--cwd", box.home, "go"]);
  expect([box.results(1), box.results(3)]).toEqual([[expect.stringContaining("reads a secret")], ["notes:1:MARK\n"]]);
});

test("an MCP input that names a secret or a denied path is judged as read_file would be", async () => {
  const server = fileURLToPath(new URL("../../fixtures/mcp-server.mjs", import.meta.url));
  const inputs = (root) => [
    { path: ".env" },
    { more: [{ any: "notes.txt" }] },
    { uri: `file://${root}/%2Eenv` },
    { path: "data/a" },
    { query: "process.env" },
    { path: "/users" },
  ];
  const calls = () => ({ calls: inputs(box.root).map((input) => call("s__either", { id: "1", ...input })) });
  const box = await sandbox([calls], {
    files: { ".env": "", "notes.txt": PRIVATE_KEY, "data/a": "" },
    config: {
      mcp: { s: { command: process.execPath, args: [server] } },
      deny: ["read_file(data/**)"],
      startup_wait_s: 60,
    },
  });
  await box.run(["run", "go"]);
  expect(box.results().map((text) => /reads a secret|denied by|^\{/.exec(text)?.[0])).toEqual([
    ...Array(3).fill("reads a secret"),
    "denied by",
    "{",
    "{",
  ]);
});

test.runIf(process.platform === "linux")(
  "no command gets the agent's key from its process or from a parent's",
  async () => {
    const key = "dummy-key-0123456789";
    const calls = ["base64 -w0 /proc/$PPID/environ", "tr '\\0' ' ' < /proc/$OUTER/environ", "printf dummy-k"].map(
      (command) => ({
        name: "shell",
        input: { command },
      }),
    );
    const box = await sandbox([{ calls }, "ok"], { env: { ANTHROPIC_API_KEY: key }, server: { apiKey: key } });
    await box.bash("OUTER=$$ agent run --yes go; true");
    const [own, parent, unfinished] = box.results();
    expect(Buffer.from(own, "base64").toString()).toContain("HOME=");
    expect(Buffer.from(own, "base64").toString()).not.toContain(key);
    expect(parent).toContain("ANTHROPIC_API_KEY=[the agent's credential]");
    expect(unfinished).toBe("dummy-k");
  },
);
