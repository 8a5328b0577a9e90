import { getProjectDirectory } from '../config/root.ts';
import type { QueueContext } from '../queue/context.ts';
import { findTaskById } from '../queue/find.ts';
import type { PendingNotification } from '../status/report-state.ts';
import { getErrorMessage } from '../system/errors.ts';
import { getBackoffMs } from '../system/polling.ts';
import { sanitizeLine } from '../terminal/text.ts';
import { runNotifyCommand } from './notify-command.ts';

const NOTIFY_TIMEOUT_MS = 20_000;
const MAX_CONCURRENT_NOTIFICATIONS = 4;
const MIN_RETRY_DELAY_MS = 5000;
const MAX_RETRY_DELAY_MS = 15 * 60_000;

function getRetryDelayMs(failureCount: number): number {
  return getBackoffMs(failureCount - 1, MIN_RETRY_DELAY_MS, MAX_RETRY_DELAY_MS);
}

/** A `retryAt` that is more than its delay after `now` was set before the clock stepped back. */
function isRetryDue({ retryAt = 0, failures = 0 }: PendingNotification, now: number): boolean {
  return retryAt <= now || retryAt - now > getRetryDelayMs(failures);
}

/** Runs the team's `notify` command for each report in the outbox, concurrently with dispatch. */
export class Notifier {
  readonly #queue: QueueContext;
  readonly #command: string;
  readonly #onResult: (report: PendingNotification, error?: string) => void;
  readonly #running = new Map<PendingNotification, { done: Promise<void>; kill: () => void }>();
  #hasTimedOut = false;

  constructor(queue: QueueContext, command: string, onResult: (report: PendingNotification, error?: string) => void) {
    this.#queue = queue;
    this.#command = command;
    this.#onResult = onResult;
  }

  /** Starts the command for each due report, up to the concurrency limit. */
  startDueNotifications(outbox: PendingNotification[]): void {
    for (const report of outbox) {
      if (this.#running.size >= MAX_CONCURRENT_NOTIFICATIONS) return;
      if (!this.#running.has(report) && isRetryDue(report, Date.now())) this.#startNotification(report);
    }
  }

  /** Attempts each report once, and waits for all attempts. After a timeout, it starts no further command. */
  async drainOutbox(outbox: PendingNotification[]): Promise<void> {
    const pending = outbox.filter((report) => !this.#running.has(report));
    while (pending.length > 0 || this.#running.size > 0) {
      for (const report of pending.splice(0, MAX_CONCURRENT_NOTIFICATIONS - this.#running.size))
        this.#startNotification(report);
      await Promise.race([...this.#running.values()].map(({ done }) => done));
      if (this.#hasTimedOut) pending.length = 0;
    }
  }

  /** Lets the running commands finish, so that none is sent again at the next start. */
  async stopNotifications(timeoutMs: number): Promise<void> {
    using _timer = setTimeout(() => {
      for (const { kill } of this.#running.values()) kill();
    }, timeoutMs);
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  #startNotification(report: PendingNotification): void {
    const { root } = this.#queue;
    const [key = '', kind = '', id = '', from = '', message = ''] = [
      report.key,
      report.kind,
      report.id,
      report.from,
      report.message,
    ].map((each) => sanitizeLine(String(each)));
    const result = findTaskById(this.#queue, id)?.result ?? null;
    const variables = { TMUXQ_KEY: key, TMUXQ_KIND: kind, TMUXQ_ID: id, TMUXQ_FROM: from, TMUXQ_MESSAGE: message };
    const timeout = new AbortController();
    const kill = (): void => {
      this.#hasTimedOut = true;
      timeout.abort();
    };
    const timer = setTimeout(kill, NOTIFY_TIMEOUT_MS);
    const running = runNotifyCommand(this.#command, {
      cwd: getProjectDirectory(root),
      env: { ...process.env, ...variables, TMUXQ_ROOT: root },
      input: `${JSON.stringify({ key, kind, id, from, message, root, result })}\n`,
      timeout: timeout.signal,
    });
    const done = running
      .catch((error: unknown) => `it did not start: ${getErrorMessage(error)}`)
      .then((error) => {
        clearTimeout(timer);
        this.#running.delete(report);
        const failures = (report.failures ?? 0) + 1;
        if (error) Object.assign(report, { error, failures, retryAt: Date.now() + getRetryDelayMs(failures) });
        this.#onResult(report, error);
      });
    this.#running.set(report, { done, kill });
  }
}
