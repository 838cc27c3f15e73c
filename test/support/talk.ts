import { join } from "node:path";
import { vi } from "vitest";
import { Events } from "../../src/cli/events.ts";
import { dispatcherFor, openRuntime, setupFor } from "../../src/cli/runtime.ts";
import { settingsOf } from "../../src/cli/settings.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { Conversation } from "../../src/loop/conversation.ts";
import { History } from "../../src/loop/history.ts";

/** Conversations in this process, against a sandbox's server: for tests that need hundreds of them. */
export async function talker(box, flags = {}) {
  vi.stubEnv("XDG_STATE_HOME", join(box.home, ".local/state"));
  const events = new Events();
  const settings = settingsOf(box.root, { model: "claude-opus-5", baseUrl: box.server.url, yes: true, ...flags }, {});
  const runtime = await openRuntime({ ...settings, apiKey: "dummy" }, events.emit);
  const unsaved = () => ({ journal: NO_JOURNAL, history: new History(), outputFolder: join(box.home, "output") });
  return {
    events,
    open: (session = unsaved()) =>
      new Conversation(setupFor(runtime, dispatcherFor(runtime, session), session.history)),
  };
}
