import { homedir } from "node:os";
import { join } from "node:path";
import { readTextOrEmpty } from "../../common/disk.ts";
import { quietGit, recordsOf } from "../quiet-git.ts";

const URL_CREDENTIALS = /\b([a-z][a-z+]{1,15}:\/\/)([^\s/"]{1,2000})@/gi;
const SECTION = /^\s*\[/;
const SECRET_SECTION = /^\s*\[\s*(http|credential|sendemail)\b/i;
const SECRET_KEY = /^\s*(\[.*\]\s*)?[\w.-]*(token|pass(word|wd|phrase)?|secret|api[-_]?key|auth)\s*=/i;

/** A text without the user names and passwords of its URLs. `ssh://git@host` keeps its name, which is no secret. */
export function withoutUrlCredentials(text: string): string {
  return text.replace(URL_CREDENTIALS, (whole, scheme: string, user: string) =>
    scheme.includes("ssh") && !user.includes(":") ? whole : scheme,
  );
}

/** A config file of git or cargo without the sections and settings that hold credentials. */
export function withoutCredentials(config: string): string {
  let isInSecretSection = false;
  // A backslash continues a setting on the next line.
  const kept = config.split(/(?<!\\)\n/).filter((line) => {
    if (SECTION.test(line)) isInSecretSection = SECRET_SECTION.test(line);
    return !isInSecretSection && !SECRET_KEY.test(line);
  });
  return withoutUrlCredentials(kept.join("\n"));
}

/** Reads the settings of git and the version managers from HOME, without credentials. The keys are paths below HOME. */
export async function homeFilesFor(workspace: string): Promise<Map<string, string>> {
  const home = homedir();
  const listed = recordsOf(await quietGit(workspace, ["config", "--global", "--includes", "--list", "-z"]));
  const settings = listed.map((record) => /^([^\n]*)\n?(.*)$/s.exec(record)?.slice(1) ?? []);
  const ignoreFile = settings.findLast(([key]) => key === "core.excludesfile")?.[1]?.replace(/^~(?=\/)/, home);
  const gitConfig = settings.filter(([key = ""]) => !/^(include|core\.excludesfile$)/.test(key)).map(configEntry);
  const files = new Map([
    [".gitconfig", withoutCredentials(gitConfig.join(""))],
    [
      ".config/git/ignore",
      readTextOrEmpty(ignoreFile ?? join(process.env.XDG_CONFIG_HOME || join(home, ".config"), "git/ignore")),
    ],
    [".cargo/config.toml", withoutCredentials(readTextOrEmpty(join(home, ".cargo/config.toml")))],
    ...[".tool-versions", ".python-version", ".ruby-version"].map(
      (name) => [name, readTextOrEmpty(join(home, name))] as const,
    ),
  ]);
  return new Map([...files].filter(([, text]) => text !== ""));
}

function configEntry([key = "", value = ""]: readonly string[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const [, section, subsection, name] = /^([^.]*)(?:\.(.*))?\.([^.]*)$/s.exec(key) ?? [];
  return `[${section}${subsection === undefined ? "" : ` ${quoted(subsection)}`}]\n${name} = ${quoted(value)}\n`;
}
