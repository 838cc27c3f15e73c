import { existsSync } from "node:fs";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";

const INSTALLERS = {
  "apt-get": "apt-get install",
  dnf: "dnf install",
  pacman: "pacman -S",
  zypper: "zypper install",
  apk: "apk add",
};

const sudo = (): string => (process.getuid?.() === 0 ? "" : "sudo ");

export function installCommand(name: string): string {
  const found = Object.entries(INSTALLERS).find(([it]) =>
    ["/usr/bin", "/sbin"].some((folder) => existsSync(`${folder}/${it}`)),
  );
  return found ? `Run: ${sudo()}${found[1]} ${name}` : `Install the package ${name}.`;
}

/** Kernel settings that forbid user namespaces, each with the value that forbids them and one that allows them. */
const SETTINGS = [
  ["kernel.apparmor_restrict_unprivileged_userns", "1", "0"],
  ["kernel.unprivileged_userns_clone", "0", "1"],
  ["user.max_user_namespaces", "0", "15000"],
];

/** Suggests a fix for the most likely reason why an installed bubblewrap cannot start. */
export function remedyForRefusal(): string {
  if (["/.dockerenv", "/run/.containerenv"].some((path) => existsSync(path)))
    return "This is a container. If it is isolated already, set the sandbox option to trust. Otherwise start it with: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
  const forbidding = SETTINGS.find(
    ([name = "", value]) => readTextOrEmpty(`/proc/sys/${name.replace(".", "/")}`).trim() === value,
  );
  if (forbidding) return `Allow user namespaces. Run: ${sudo()}sysctl -w ${forbidding[0]}=${forbidding[2]}`;
  return "It needs Linux 5.11 or later (on Windows, WSL 2), with user namespaces allowed and a bwrap that is not setuid.";
}
