import { execFileSync } from "node:child_process";

const IDENTITY = {
  GIT_AUTHOR_NAME: "Test",
  GIT_AUTHOR_EMAIL: "test@example.com",
  GIT_COMMITTER_NAME: "Test",
  GIT_COMMITTER_EMAIL: "test@example.com",
};

/** Runs a shell line on the host, with an identity for git. */
export const sh = (cwd, line) =>
  execFileSync("bash", ["-ec", line], { cwd, env: { ...process.env, ...IDENTITY }, encoding: "utf8", stdio: "pipe" });

export const COMMIT_ALL = "git init -q; git add -A; git commit -qm base";
