import fc from "fast-check";
import { expect, test } from "vitest";
import { checkRequest } from "../../../fixtures/server/index.ts";
import { assistant, check, FOUND, IMAGE, request, result, SEARCH, THINKING, text, use, user } from "./histories.ts";

/** Every text and result is a word of its own, so that the loss of any one shows. */
function soundHistory(rounds) {
  let count = 0;
  const word = () => `<w${count++}>`;
  const messages = [user(text(word()))];
  for (const [round, { calls, thinks, searches, speaks }] of rounds.entries()) {
    const ids = Array.from({ length: calls }, (_, index) => `t${round}_${index}`);
    const search = [
      { ...SEARCH, id: `s${round}` },
      { ...FOUND, tool_use_id: `s${round}` },
    ];
    messages.push(
      assistant(
        ...(thinks ? [{ ...THINKING }] : []),
        ...(searches ? search : []),
        text(word()),
        ...ids.map((id) => use(id)),
      ),
      user(...ids.map((id) => result(id, { content: word() })), ...(speaks || calls === 0 ? [text(word())] : [])),
    );
  }
  return messages;
}

const isResult = ({ type }) => type === "tool_result";
const onBlock = (type, change) => (messages, pick) => {
  const block = pick(messages.flatMap(({ content }) => content).filter((it) => it.type === type));
  if (block) Object.assign(block, change(block));
};
const takeOut = (messages, pick, wanted) => {
  const { content } = pick(messages);
  const index = content.indexOf(pick(content.filter(wanted)));
  return index < 0 ? [] : content.splice(index, 1);
};
const putIn = (messages, pick, blocks) => {
  const { content } = pick(messages);
  content.splice(pick([...content.keys(), content.length]), 0, ...blocks);
};

const DAMAGE = {
  dropBlock: (messages, pick) => takeOut(messages, pick, () => true),
  dropMessage: (messages, pick) => messages.length > 1 && messages.splice(1 + pick([...messages.keys()]), 1),
  moveResult: (messages, pick) => putIn(messages, pick, takeOut(messages, pick, isResult)),
  reverse: (messages, pick) => pick(messages).content.reverse(),
  split(messages, pick) {
    const index = pick([...messages.keys()]);
    const { role, content } = messages[index];
    messages.splice(index, 1, ...content.map((block) => ({ role, content: [block] })));
  },
  interject: (messages, pick, n) =>
    messages.splice(1 + pick([...messages.keys()]), 0, pick([user, assistant])(text(`<i${n}>`))),
  repeatMessage: (messages, pick) =>
    messages.splice(1 + pick([...messages.keys()]), 0, structuredClone(pick(messages))),
  extraResult: (messages, pick, n) =>
    putIn(messages, pick, [
      result(pick(["t0_0", "t1_0", "t1_1", "gone"]), {
        content: [text(`<x${n}>`), ...pick([[], [IMAGE]])],
        is_error: pick([true, false]),
      }),
    ]),
  blank: (messages, pick) => putIn(messages, pick, [text(pick(["", " \n"]))]),
  dump: (messages, pick) => Object.assign(pick(messages), { id: "msg_1", stop_sequence: null }),
  sameId: onBlock("tool_use", () => ({ id: "t0_0" })),
  badId: onBlock("tool_use", () => ({ id: "functions.look:0" })),
  stringInput: onBlock("tool_use", () => ({ input: '{"at":1}', index: 0 })),
  toolset: onBlock("tool_use", () => ({ toolset_name: "browser" })),
  emptyError: onBlock("tool_result", () => ({ is_error: true, content: "" })),
  objectContent: onBlock("tool_result", ({ content }) => ({ content: { found: content } })),
  misnamed: onBlock("tool_result", ({ content }) => ({ content: null, output: content })),
  cutEmoji: onBlock("text", (block) => ({ text: `${block.text}\ud83d`, citations: null, parsed_output: null })),
  unsigned: onBlock("thinking", () => ({ signature: "", cache_control: { type: "ephemeral" } })),
  markAll(messages, pick) {
    for (const block of messages.flatMap(({ content }) => content))
      block.cache_control = { type: "ephemeral", ttl: pick(["5m", "1h"]) };
  },
};

const round = fc.record({ calls: fc.nat(3), thinks: fc.boolean(), searches: fc.boolean(), speaks: fc.boolean() });
const blow = fc.tuple(fc.constantFrom(...Object.keys(DAMAGE)), fc.infiniteStream(fc.nat(1000)));
const broken = fc
  .tuple(fc.array(round, { minLength: 1, maxLength: 4 }), fc.array(blow, { maxLength: 8 }))
  .map(([rounds, blows]) => {
    const messages = soundHistory(rounds);
    for (const [n, [name, numbers]] of blows.entries())
      if (messages.length > 0) DAMAGE[name](messages, (list) => list[numbers.next().value % list.length], n);
    return request([user(text("<start>")), ...messages]);
  });

const wordsOf = (body) => new Set(JSON.stringify(body).match(/<\w+>/g));
const holds = (property) => fc.assert(fc.property(broken, property), { seed: 6, numRuns: 600 });

test("a repaired history is accepted by the server", () =>
  holds((body) => {
    expect(checkRequest(check(body).repaired)).toBeUndefined();
  }));

test("a history that the server refuses has an error among its findings", () =>
  holds((body) => {
    if (checkRequest(body)) expect(check(body).findings.map(({ level }) => level)).toContain("error");
  }));

test("repair loses no result and no text, and leaves its input alone", () =>
  holds((body) => {
    const before = structuredClone(body);
    expect(wordsOf(check(body).repaired)).toEqual(wordsOf(body));
    expect(body).toEqual(before);
  }));

test("a second repair finds nothing to do", () =>
  holds((body) => {
    const { repaired } = check(body);
    const again = check(repaired);
    expect(again.findings.filter(({ fixable }) => fixable)).toEqual([]);
    expect(again.repaired).toEqual(repaired);
  }));

test("a sound history has no finding and comes back as it was", () =>
  fc.assert(
    fc.property(fc.array(round, { maxLength: 4 }), (rounds) => {
      const body = request(soundHistory(rounds));
      expect(check(body)).toMatchObject({ findings: [], repaired: body });
    }),
    { seed: 6 },
  ));
