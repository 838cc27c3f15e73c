import type { ConversationConsent } from "../contract/gate.ts";
import { type Journal, type JournalRecord, NO_JOURNAL, type PrefixBasis } from "../contract/journal.ts";
import { type MediaSize, mediaSizeOf } from "../contract/media.ts";
import { callsIn, type Message, type Prefix, type RequestBody, type RequestOptions } from "../contract/model.ts";
import { addUsage, NO_TOTALS, type Totals } from "../contract/usage.ts";
import { isThinking, mediaIn, ROUND_ENDED, unfinishedServerCalls, withBlocksReplaced } from "./messages.ts";

const CACHED = { cache_control: { type: "ephemeral" } } as const;

/**
 * What the model is sent. It changes only by records, which are also what the journal holds, so replaying a
 * journal gives every request again exactly as it was.
 */
export class History {
  prefix: Prefix = { system: "", tools: [] };
  basis: PrefixBasis | undefined;
  messages: Message[] = [];
  totals: Totals = NO_TOTALS;
  /** The model that the latest request was sent to. */
  model: string | undefined;
  /** How many calls the conversation has made, including the children of calls. */
  pastCalls = 0;
  /** The ids of the calls in all of its messages, including the messages that a summary has replaced. */
  readonly callIds = new Set<string>();
  /** How many tasks the conversation has started. */
  tasks = 0;
  /** The files that those tasks changed, as paths from the workspace. */
  readonly changedByTasks = new Set<string>();
  /** The number of the latest background job, and the jobs that the model has not been told are over. */
  lastJob = 0;
  readonly unreportedJobs = new Set<number>();
  /** The mode and the rules that a chat last recorded. */
  consent: ConversationConsent | undefined;
  /** The date that the model takes to be today's. */
  date: string | undefined;
  /** The images and PDFs that the messages hold. */
  media: MediaSize = mediaSizeOf([]);
  /** The size of the first request and reply after the latest summary, below which a new one is unlikely to get. */
  tokensAfterSummary = 0;
  #isJustSummarised = false;
  /** How many of the messages a request has carried, and how many a reply has measured in `totals.contextTokens`. */
  #sent = 0;
  #measured = 0;
  readonly #journal: Journal;

  constructor(journal: Journal = NO_JOURNAL, past: Iterable<JournalRecord> = []) {
    this.#journal = journal;
    for (const record of past) this.replay(record);
  }

  record(record: JournalRecord): void {
    this.#journal.append(record);
    this.replay(record);
  }

  add(message: Message): void {
    this.record({ type: "message", message });
  }

  /** The user messages that no reply has measured yet. */
  get unmeasured(): Message[] {
    const rest = this.messages.slice(this.#measured);
    return this.#measured > 0 && rest[0]?.role === "assistant" ? rest.slice(1) : rest;
  }

  /** Whether the last reply has a server call without a result. The API allows no user text until it has one. */
  get awaitsServer(): boolean {
    return unfinishedServerCalls(this.lastReply).size > 0;
  }

  get isThinkingInRound(): boolean {
    return this.lastReply.some(isThinking) && callsIn(this.lastReply).length > 0;
  }

  /** Removes the server calls that the server will never finish, because they would keep the user from speaking. */
  dropOpenServerCalls(): void {
    const open = unfinishedServerCalls(this.lastReply);
    const messages = withBlocksReplaced(this.messages, (block) =>
      isThinking(block) || (block.type === "server_tool_use" && open.has(block.id)) ? [] : block,
    );
    this.record({ type: "compaction", messages: [...messages, ROUND_ENDED] });
  }

  /** Cache marks sit on the system prompt, at the end, and where the request before this one ended. */
  body(options: RequestOptions): RequestBody {
    const { system, tools } = this.prefix;
    const messages = [...this.messages];
    for (let index = messages.length - 1, marks = 0; index >= 0 && marks < 2; index--) {
      const message = messages[index];
      const last = message?.content.at(-1);
      if (message?.role !== "user" || messages[index + 1]?.role === "user") continue;
      if (last?.type !== "text" && last?.type !== "tool_result") continue;
      messages[index] = { role: "user", content: message.content.with(-1, { ...last, ...CACHED }) };
      marks++;
    }
    const { tool_choice, ...rest } = options;
    return {
      ...rest,
      ...(system && { system: [{ type: "text", text: system, ...CACHED }] }),
      ...(tools.length > 0 && { tools, tool_choice }),
      messages,
    };
  }

  get lastReply(): Message["content"] {
    return this.messages.findLast(({ role }) => role === "assistant")?.content ?? [];
  }

  /** Applies a record that the journal already has. */
  replay(record: JournalRecord): void {
    switch (record.type) {
      case "prefix":
        this.prefix = record.prefix;
        if (record.basis.date !== this.basis?.date) this.date = record.basis.date;
        this.basis = record.basis;
        // A thinking block is signed together with all that stood ahead of it.
        this.messages = this.messages.map(({ role, content }) => ({
          role,
          content: content.filter((block) => !isThinking(block)),
        }));
        break;
      case "message": {
        for (const { id } of callsIn(record.message.content)) this.callIds.add(id);
        this.media = mediaSizeOf(mediaIn(record.message), this.media);
        const last = this.messages.length > this.#sent ? this.messages.at(-1) : undefined;
        const joins = last?.role === "user" && record.message.role === "user";
        if (joins) this.messages.splice(-1, 1, { role: "user", content: [...last.content, ...record.message.content] });
        else this.messages.push(record.message);
        break;
      }
      case "compaction":
      case "rewind":
        this.messages = [];
        this.date = this.basis?.date;
        this.totals = { ...this.totals, contextTokens: 0 };
        this.#sent = this.#measured = this.tokensAfterSummary = 0;
        this.#isJustSummarised = record.type === "compaction";
        this.media = mediaSizeOf([]);
        for (const message of record.messages) this.replay({ type: "message", message });
        break;
      case "call":
        this.pastCalls++;
        break;
      case "job":
        this.lastJob = Math.max(this.lastJob, record.job);
        if (record.status === "started") this.unreportedJobs.add(record.job);
        else this.unreportedJobs.delete(record.job);
        break;
      case "consent":
        this.consent = { mode: record.mode, rules: record.rules };
        break;
      case "date":
        this.date = record.date;
        break;
      case "task":
        this.tasks++;
        break;
      case "task_end":
        for (const path of record.ending.changed) this.changedByTasks.add(path);
        break;
      case "task_record":
        if (record.record.type === "reply") {
          const { usage, requests } = this.totals;
          this.totals = { ...this.totals, usage: addUsage(usage, record.record.usage), requests: requests + 1 };
        }
        break;
      case "request":
        this.model = record.options.model;
        this.#sent = this.messages.length;
        break;
      case "reply": {
        const { usage, requests, calls, repliesWithCalls, contextTokens } = this.totals;
        if (record.contextTokens !== undefined) {
          this.#measured = this.messages.length;
          if (this.#isJustSummarised) this.tokensAfterSummary = record.contextTokens;
          this.#isJustSummarised = false;
        }
        this.totals = {
          usage: addUsage(usage, record.usage),
          requests: requests + 1,
          calls: calls + record.calls,
          repliesWithCalls: repliesWithCalls + Math.sign(record.calls),
          contextTokens: record.contextTokens ?? contextTokens,
        };
        break;
      }
    }
  }
}
