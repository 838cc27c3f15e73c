import { dirname, isAbsolute } from "node:path";
import { attempt } from "../contract/attempt.ts";
import { statFile } from "../workspace/files.ts";
import { identify } from "../workspace/identity.ts";

/** Text in which `@` imports nothing: a fenced block, a comment, and a code span within one paragraph. */
const NOT_PROSE = [
  /^[ \t>]*(?:[-*+] |\d+\. )?(?<fence>`{3,}(?!`)(?!.*`)|~{3,})[\s\S]*?(?:^[ \t>]*\k<fence>[`~]*[ \t]*$|(?![\s\S]))/,
  /<!--[\s\S]*?(?:-->|(?![\s\S]))/,
  /(?<!`)(?<ticks>`+)(?!`)(?:(?!\n\n)[\s\S])*?(?<!`)\k<ticks>(?!`)/,
];
const NOT_PROSE_ANYWHERE = new RegExp(NOT_PROSE.map(({ source }) => source).join("|"), "gm");

/** An `@` in the middle of a word belongs to an e-mail address. A space in a path is written `\ `. */
const MENTION = /(?<=^|[\s(*_])@((?:\\ |\S){1,300})/g;
/** Each mention is looked up on the disk before the agent starts. */
const MAX_MENTIONS = 1000;
/** What may follow a path without a space: a link's anchor, punctuation, or a Korean particle. */
const ENDINGS = [/#.*/, /[.,;:!?)*_"'。、]+$/, /(?<=\w)[가-힣]+$/];

/** The files that a CLAUDE.md imports with `@path`. A mention that names no file, such as `@types/node`, is only text. */
export function importsOf(text: string, importer: string): string[] {
  const mentions = [...text.replace(NOT_PROSE_ANYWHERE, " ").matchAll(MENTION)].map(([, it = ""]) => it);
  return [...new Set(mentions)].slice(0, MAX_MENTIONS).flatMap((mention) => {
    const spellings = [mention.replaceAll("\\ ", " ")];
    for (const ending of ENDINGS) spellings.push((spellings.at(-1) ?? "").replace(ending, ""));
    const paths = [...new Set(spellings)].map((it) =>
      isAbsolute(it) || it.startsWith("~/") ? it : `${dirname(importer)}/${it}`,
    );
    return paths.find((path) => attempt(() => statFile(identify("/", path).real, path))) ?? [];
  });
}
