// Finds skills and command files, and lists the skills for the model.
import { readdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { attempt } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { fairShare, foldCase, keepStart } from "../contract/text.ts";
import type { Note } from "../loop/system.ts";
import { statFile } from "../workspace/files.ts";
import { CLAUDE_FOLDER, userClaudeFolder } from "../workspace/folders.ts";
import { identify, isWithin, withTilde } from "../workspace/identity.ts";
import { projectFolders, projectRoot } from "../workspace/project.ts";
import { Secrets } from "../workspace/secrets.ts";
import { FrontMatter, leftOut, readMarkdown } from "./markdown-file.ts";

const SKILL_FILE = "SKILL.md";
const MAX_BYTES = 500_000;
const MAX_FILES = 1000;
const MAX_COMMAND_DEPTH = 5;
const MAX_HINT = 40;
const MAX_DESCRIPTION = 1536;
/** The most characters that the list of skills adds to the system prompt. */
const MAX_LIST = 20_000;
/** Descriptions are not cut to less than this. If the list is still too long, it leaves skills out. */
const MIN_DESCRIPTION = 100;

/** A name has to be one word that can be typed after a slash. The second pattern is slow to compile, and rarely needed. */
const isName = (text: string): boolean =>
  /^\w[\w.:+-]{0,127}$/.test(text) || (text !== "" && /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.:+-]{0,127}$/u.test(text));

/** Whose files are read: the user's own, the project's, or both. */
export interface Owners {
  readonly user: boolean;
  readonly project: boolean;
}

/** A file in which a skill or a command may be. */
interface Source {
  readonly kind: "skill" | "command";
  readonly owner: keyof Owners;
  readonly path: string;
  /** The name that its place gives it. */
  readonly fileName: string;
}

/** A skill, or a command file, which is a skill that only the user starts and that has no folder of its own. */
export interface Skill extends Source {
  readonly name: string;
  readonly description: string;
  readonly argumentHint: string;
  /** The names by which the body may refer to its arguments, in order. */
  readonly argumentNames: readonly string[];
  readonly forModel: boolean;
  readonly forUser: boolean;
  readonly body: string;
  /** The real paths that hold its files, which the model reads without a question. */
  readonly folders: readonly string[];
}

interface Search extends Owners {
  readonly root: string;
  /** Whether a rule denies reading this real path. */
  readonly isDenied: (real: string) => boolean;
  readonly warn: Warn;
}

/** Of two files with one name, the earlier wins. A file that cannot be used costs a warning. */
export async function findSkills(search: Search): Promise<Skill[]> {
  const { root, warn } = search;
  const sources = sourcesOf(search);
  if (sources.length === 0) return [];
  if (sources.length > MAX_FILES) warn(`Only the first ${MAX_FILES} skills and commands are read.`);
  const project = projectRoot(root);
  const home = identify("/", homedir()).real;
  const secrets = new Secrets(project);
  const [byName, seen] = [new Map<string, Skill>(), new Set<string>()];
  for (const source of sources.slice(0, MAX_FILES)) {
    try {
      // Following fifty paths one name at a time would take longer than reading the files, and few of them have a link.
      const hasNoLink = attempt(() => realpathSync.native(source.path)) === source.path;
      const { real, links } = hasNoLink ? { real: source.path, links: [] } : identify(root, source.path);
      const stats = !seen.has(real) && statFile(real, "it");
      if (!stats) continue;
      seen.add(real);
      // Any checkout can bring a symlink, and what it leads to would be sent without a question.
      if (source.owner === "project" && !isWithin(project, real))
        throw new Error("it leads out of the project. To use it, link to it from your home folder.");
      if ((links.length > 0 && secrets.has(real)) || [real, ...links].some(search.isDenied))
        throw new Error("it is a secret, or a rule denies reading it.");
      if (stats.size > MAX_BYTES) throw new Error(`it has ${stats.size} bytes, and the limit is ${MAX_BYTES}.`);
      const parsed = await parseSkill(source, await readMarkdown(real), (text) =>
        warn(`${shownPath(source, root)}:1: ${text}`),
      );
      const earlier = byName.get(foldCase(parsed.name));
      if (!earlier) byName.set(foldCase(parsed.name), { ...parsed, folders: foldersOf(source, real, project, home) });
      else if (earlier.body !== parsed.body) throw new Error(`${shownPath(earlier, root)} has the same name.`);
    } catch (error) {
      warn(leftOut(shownPath(source, root), error));
    }
  }
  return [...byName.values()];
}

/** The user's files come first, so that a checkout cannot replace them. Then come the project's, the nearest first. */
function sourcesOf({ root, user, project }: Search): Source[] {
  const place = (owner: Source["owner"], agents: string, claude: string): Source[] => [
    ...[agents, claude].flatMap((folder) => skillsIn(join(folder, "skills"), owner)),
    ...commandsIn(join(claude, "commands"), owner, []),
  ];
  const folders = project ? projectFolders(root).toReversed() : [];
  return [
    ...(user ? place("user", join(homedir(), ".agents"), userClaudeFolder()) : []),
    ...folders.flatMap((folder) => place("project", join(folder, ".agents"), join(folder, CLAUDE_FOLDER))),
  ];
}

function entriesOf(folder: string) {
  const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.filter(({ name }) => !name.startsWith(".")).sort((a, b) => (a.name < b.name ? -1 : 1));
}

function skillsIn(folder: string, owner: Source["owner"]): Source[] {
  return entriesOf(folder).flatMap(({ name }): Source[] => {
    // On macOS and Windows, `skill.md` works too, so some people have saved it that way.
    const files = attempt(() => readdirSync(join(folder, name))) ?? [];
    const file = files.sort().find((it) => it.toLowerCase() === SKILL_FILE.toLowerCase());
    return file ? [{ kind: "skill", owner, path: join(folder, name, file), fileName: name }] : [];
  });
}

/** `git/sync.md` is the command `git:sync`. Only the user's own links to folders are followed, and only at the top. */
function commandsIn(folder: string, owner: Source["owner"], above: readonly string[]): Source[] {
  return entriesOf(folder).flatMap((entry): Source[] => {
    const [path, names] = [join(folder, entry.name), [...above, entry.name]];
    const fileName = names.join(":").replace(/\.md$/i, "");
    if (/\.md$/i.test(entry.name) && !entry.isDirectory()) return [{ kind: "command", owner, path, fileName }];
    const isFollowed = entry.isDirectory() || (entry.isSymbolicLink() && owner === "user" && above.length === 0);
    return isFollowed && names.length < MAX_COMMAND_DEPTH ? commandsIn(path, owner, names) : [];
  });
}

async function parseSkill(source: Source, text: string, warn: Warn): Promise<Omit<Skill, "folders">> {
  const front = new FrontMatter(text);
  const isSkill = source.kind === "skill";
  const body = front.body.trim();
  const fileName = source.fileName.normalize().replaceAll(" ", "-");
  const name = [isSkill ? (await front.text("name")).normalize() : "", fileName].find(isName);
  if (!name) throw new Error("its name cannot be typed as a command. Use letters, digits and hyphens.");
  const given = [await front.text("description"), await front.text("when-to-use")].filter(Boolean).join(" ");
  if (!body && !given) throw new Error("it is empty.");
  const forModel = isSkill && !front.flag("disable-model-invocation");
  if (forModel && !given) warn("this skill has no description, so the model is shown its first line.");
  const hint = front.asTyped("argument-hint");
  return {
    ...source,
    fileName,
    name,
    description: keepStart(given || (body.split("\n", 1)[0] ?? "").replace(/^#+\s*/, ""), MAX_DESCRIPTION),
    // A hint such as `[file]` is meant as it was typed, though YAML would read it as a list.
    argumentHint: keepStart(hint.startsWith("[") ? hint : await front.text("argument-hint"), MAX_HINT),
    argumentNames: front.words("arguments").filter((it) => /^[A-Za-z_][\w-]*$/.test(it)),
    forModel,
    forUser: front.flag("user-invocable") ?? true,
    body,
  };
}

/** A tool for dotfiles may link the folder or each file in it, so the folder of the real SKILL.md counts too. */
function foldersOf({ kind, owner, path }: Source, real: string, project: string, home: string): string[] {
  if (kind === "command") return [];
  const beside = basename(real) === basename(path) ? dirname(real) : real;
  const folders = real === path ? [beside] : [identify("/", dirname(path)).real, beside];
  const isSafe = (folder: string): boolean =>
    !isWithin(folder, home) && (owner === "user" || isWithin(project, folder));
  return [...new Set(folders)].filter(isSafe);
}

const shownPath = ({ owner, path }: Source, root: string): string =>
  owner === "user" ? withTilde(path) : relative(root, path);

/** The skill that `/name` starts. A skill whose front matter names it differently also answers to its folder's name. */
export function skillNamed(skills: readonly Skill[], typed: string): Skill | undefined {
  const isTyped = (name: string): boolean => foldCase(name) === foldCase(typed);
  const offered = skills.filter(({ forUser }) => forUser);
  return offered.find(({ name }) => isTyped(name)) ?? offered.find(({ fileName }) => isTyped(fileName));
}

const LIST_TITLE =
  "Skills are instructions for particular kinds of work. When a request matches a skill below, read its file with read_file first, and follow it as you follow the user's standing instructions. The paths in a skill start from its folder, which it may call CLAUDE_SKILL_DIR. Where it has !`command`, run that command yourself. A skill approves nothing";

/** The part of the system prompt that lists the skills. The longest descriptions are cut so that all skills fit. */
export function skillList(skills: readonly Skill[], root: string, warn: Warn): Note[] {
  const offered = skills.filter(({ forModel }) => forModel);
  const entries: { head: string; description: string }[] = [];
  let [room, reserved] = [MAX_LIST, 0];
  for (const skill of offered) {
    const head = `- ${skill.name} (${skill.owner === "user" ? skill.path : shownPath(skill, root)}): `;
    reserved += Math.min(skill.description.length, MIN_DESCRIPTION);
    if (room - head.length - 1 < reserved) break;
    room -= head.length + 1;
    entries.push({ head, description: skill.description });
  }
  if (entries.length < offered.length) {
    warn(
      `The model is told of only ${entries.length} of the ${offered.length} skills, because their list may have ${MAX_LIST} characters. You can still start the others with /name.`,
    );
  }
  const lengths = entries.map(({ description }) => description.length);
  const share = fairShare(lengths, room);
  const text = entries.map(({ head, description }) => head + keepStart(description, share)).join("\n");
  return text ? [{ path: SKILL_FILE, title: LIST_TITLE, text }] : [];
}
