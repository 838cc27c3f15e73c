import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { BrowserContext, CDPSession } from "playwright-core";
import { messageOf, UsageError } from "../../../src/contract/errors.ts";
import type { DeniedTexts } from "../../../src/contract/tool.ts";
import { temporaryFolder } from "../../../src/workspace/folders.ts";
import { childEnvironment } from "../../process/environment.ts";
import { findProgram } from "../../process/find-program.ts";
import { noProxyFor, resolverFlags } from "./address.ts";

/** No model shrinks a screenshot of this size, so its pixels are the page's. */
export const VIEWPORT = { width: 1280, height: 800 };

const NAMES = [
  ...["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"],
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
  "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
const QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
const PREFERENCES = {
  // Otherwise a page could have another origin's page fetched ahead of any question.
  net: { network_prediction_options: 2 },
  // Otherwise a mailto: link starts the user's mail program, even from a headless browser.
  policy: { url_blocklist: ["*"], url_allowlist: ["http://*", "https://*", "blob:*", "data:*", "about:*"] },
};

export interface BrowserLaunch {
  readonly executable: string;
  readonly headless: boolean;
  /** The patterns of the origins that the user's rules deny. */
  readonly denied: DeniedTexts;
}

export interface Launched {
  readonly context: BrowserContext;
  readonly devtools: CDPSession;
  /** Ends the browser and removes its profile. */
  close(): Promise<void>;
}

export function findBrowser(setting: string | undefined): string {
  const found = setting ? findProgram(setting) : findProgram(...NAMES);
  if (found) return found;
  throw new UsageError(
    `${setting ? `browser.executable is ${setting}, which is not a program` : "The browser tools found no Chromium or Chrome on PATH"}. Install one (on Debian: apt install chromium), or set browser.executable in the config to its full path.`,
  );
}

/** Starts the browser on a new profile. When the agent exits, Playwright's hook kills the one and ours removes the other. */
export async function launch({ executable, headless, denied }: BrowserLaunch): Promise<Launched> {
  const { chromium } = await import("playwright-core");
  const { profile, remove } = temporaryProfile();
  // Its crash reports and temporary files go with the profile.
  const env = { ...childEnvironment(), CHROME_CONFIG_HOME: profile, TMPDIR: profile };
  try {
    const context = await chromium.launchPersistentContext(profile, {
      executablePath: executable,
      headless,
      args: [...QUIET, ...resolverFlags(denied.patterns), ...(headless ? ["--disable-gpu"] : [])],
      // Chromium does not start as root with its sandbox on.
      chromiumSandbox: process.getuid?.() !== 0,
      env: { ...env, no_proxy: noProxyFor(denied.patterns) },
      artifactsDir: join(profile, "artifacts"),
      viewport: VIEWPORT,
      acceptDownloads: false,
      serviceWorkers: "block",
      handleSIGINT: false,
      handleSIGTERM: false,
      handleSIGHUP: false,
    });
    // The hook is registered again after Playwright's, so that the browser is dead before its profile is removed.
    process.off("exit", remove).on("exit", remove);
    const devtools = await context.browser()?.newBrowserCDPSession();
    if (!devtools) throw new Error("The browser closed as soon as it had started.");
    return { context, devtools, close: () => context.close().then(remove) };
  } catch (error) {
    remove();
    throw new Error(`${executable} did not start. ${adviceFor(messageOf(error))}`);
  }
}

function adviceFor(log: string): string {
  if (/sandboxing failed|No usable sandbox/i.test(log))
    return "Its sandbox is not available. The user can install it (on Debian: apt install chromium-sandbox) or allow user namespaces.";
  if (/XServer|Missing X server/i.test(log))
    return "browser.headless is false and there is no display. The user can set DISPLAY, or remove that setting.";
  const said = [...log.matchAll(/\[err\] (.*)/g)].at(-1)?.[1] ?? log.split("\n")[0];
  return `The user can check that it is Chromium or Chrome, or set browser.executable. It said: ${said}`;
}

// `read` returns when the agent's end of the pipe closes. The browser may still write while it shuts down, so the
// removal is repeated for a few seconds.
const CLEANER_SCRIPT = 'read -r _; for _ in 1 2 3 4 5 6 7 8 9 10; do rm -rf -- "$0"; sleep 1; done';

/** Makes a folder for the browser's profile. A small shell process removes it if the agent is killed before it can. */
function temporaryProfile(): { readonly profile: string; remove(): void } {
  const profile = mkdtempSync(join(temporaryFolder(), "pa-browser-"));
  const cleaner = spawn("/bin/sh", ["-c", CLEANER_SCRIPT, profile], {
    // A signal to the agent's whole process group must not end the cleaner too.
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: process.env.PATH },
  });
  // The browser can work without a cleaner, since the agent removes the profile on every other way out.
  cleaner.on("error", () => {}).unref();
  const remove = (): void => {
    process.off("exit", remove);
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
    cleaner.kill("SIGKILL");
  };
  process.on("exit", remove);
  mkdirSync(join(profile, "Default"));
  writeFileSync(join(profile, "Default", "Preferences"), JSON.stringify(PREFERENCES));
  return { profile, remove };
}
