import { commandFrom, parseLine, programOf, type SimpleCommand } from "./parse.ts";

/** Programs that run the rest of their arguments as a command, each with its flags that take a value. */
const WRAPPERS = new Map(
  Object.entries({
    sudo: "ughp",
    doas: "u",
    env: "uC",
    command: "",
    builtin: "",
    exec: "a",
    nohup: "",
    nice: "n",
    time: "fo",
    timeout: "ks",
    xargs: "IJnPLdaEs",
    stdbuf: "ioe",
    setsid: "",
    npx: "p",
  }),
);
const SHELLS = new Set(["sh", "bash", "dash", "zsh", "eval"]);
const MAX_DEPTH = 3;

/** Lists a command and all that it might run, for deny rules. It guesses generously: `sudo -u x rm a` gives `rm a`. */
export function possibleCommands(command: SimpleCommand, depth = 0): SimpleCommand[] {
  const isWrapper = WRAPPERS.has(programOf(command)) || programOf(command) === "find";
  const starts = isWrapper ? [...command.words.keys()].slice(0, 16) : [0];
  return starts
    .map((start) => commandFrom(command, start))
    .flatMap((inner) => [inner, ...scriptOf(inner, depth).flatMap((it) => possibleCommands(it, depth + 1))]);
}

/** Lists a command and what it clearly runs. It guesses little, since a wrong guess causes a needless question. */
export function evidentCommands(command: SimpleCommand, depth = 0): SimpleCommand[] {
  const inner = depth > 2 * MAX_DEPTH ? [] : [...wrappedBy(command), ...scriptOf(command, 0)];
  return [command, ...inner.flatMap((it) => evidentCommands(it, depth + 1))];
}

/** The command without a leading `timeout N`, which changes nothing about what it does. */
export function withoutTimeout(command: SimpleCommand): SimpleCommand {
  const [program, duration, next] = command.words;
  const isTimed = program === "timeout" && /^\d+(\.\d+)?[smh]?$/.test(duration ?? "") && /^[^-]/.test(next ?? "");
  return isTimed ? { ...commandFrom(command, 2), assignments: command.assignments, node: command.node } : command;
}

function wrappedBy(command: SimpleCommand): SimpleCommand[] {
  const { words } = command;
  const program = programOf(command);
  if (program === "find") {
    const start = words.findIndex((word) => word === "-exec" || word === "-execdir") + 1;
    const end = words.findIndex((word, index) => index > start && (word === ";" || word === "+"));
    return start > 0 ? [commandFrom(command, start, end < 0 ? undefined : end)] : [];
  }
  const valued = WRAPPERS.get(program);
  if (valued === undefined || (program === "command" && /^-v$/i.test(words[1] ?? ""))) return [];
  let start = 1;
  for (let word = command.args[start]?.typed; word && /^(-|\w+=)/.test(word); word = command.args[start]?.typed)
    start += word.length === 2 && valued.includes(word.charAt(1)) ? 2 : 1;
  if (program === "timeout") start++;
  return start < words.length ? [commandFrom(command, start)] : [];
}

function scriptOf(command: SimpleCommand, depth: number): readonly SimpleCommand[] {
  if (!SHELLS.has(programOf(command)) || depth >= MAX_DEPTH) return [];
  const { words, documents } = command;
  const flag = words.findIndex((word) => /^-[a-z]*c$/.test(word ?? ""));
  const script = programOf(command) === "eval" ? words.slice(1).join(" ") : flag > 0 ? words[flag + 1] : documents[0];
  return script ? parseLine(script).commands : [];
}
