import type { Logger, QueueContext } from '../queue/context.ts';
import type { SystemSnapshot } from '../status/collect.ts';
import { getDirectorySignature, sweepFinishedTasks } from '../status/finished-tasks.ts';
import type { PendingNotification, Report } from '../status/report-state.ts';
import { ErrorLogger } from '../system/error-logger.ts';
import type { Task } from '../task/task.ts';
import { sanitizeLine } from '../terminal/text.ts';
import { displayMessageToClients } from '../tmux/session.ts';
import { CompletionReporter } from './completion-reporter.ts';
import { Notifier } from './notify.ts';
import { ProblemReporter } from './problem-reporter.ts';
import { ReportStore } from './report-store.ts';

const MIN_SWEEP_INTERVAL_MS = 5000;
/** Sweeps take at most this share of the time. */
const MAX_SWEEP_DUTY_CYCLE = 1 / 500;
const NOTIFIER_STOP_TIMEOUT_MS = 2000;

/** Delivers each completion and problem at least once: to the log, and to `notify` or else the attached clients. */
export class Reporter {
  readonly #queue: QueueContext;
  readonly #log: Logger;
  readonly #errors: ErrorLogger;
  readonly #store: ReportStore;
  readonly #completions: CompletionReporter;
  readonly #problems: ProblemReporter;
  readonly #notifier?: Notifier;
  /** The first sweep of a large done/ takes minutes, and must not keep the process alive. */
  readonly #shutdown = new AbortController();
  /** On the monotonic clock. */
  #nextSweepAt = 0;
  #sweepResult?: { tasks: Task[]; directorySignature?: string };

  /** `requestIteration` asks the dispatcher to call `report` again. */
  constructor(queue: QueueContext, log: Logger, requestIteration: () => void) {
    this.#queue = queue;
    this.#log = log;
    this.#errors = new ErrorLogger(log);
    this.#store = new ReportStore(queue);
    const { state } = this.#store;
    this.#completions = new CompletionReporter(queue, this.#store, this.#errors);
    this.#problems = new ProblemReporter(queue, state, this.#errors, log);
    const onResult = (report: PendingNotification, error?: string): void => {
      if (error) log(`notify failed for ${report.kind} ${report.id}, and will be tried again: ${error}`);
      else state.outbox.splice(state.outbox.indexOf(report), 1);
      void this.#saveState();
      requestIteration();
    };
    this.#notifier = queue.team.notify ? new Notifier(queue, queue.team.notify, onResult) : undefined;
    if (!this.#notifier) state.outbox = [];
    void this.#saveState();
  }

  /** Searches done/ for unreported completions if that is due. The next call of `report` reports them. */
  async sweep(): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < this.#nextSweepAt || this.#sweepResult) return;
    const { state, reportedCompletions } = this.#store;
    const { baseline } = state;
    const directorySignature = getDirectorySignature(this.#queue);
    if (!baseline && directorySignature && directorySignature === state.directorySignature) return;
    this.#nextSweepAt = Number.POSITIVE_INFINITY;
    const tasks = await this.#errors.runOperation('search done/', () =>
      sweepFinishedTasks(this.#queue, reportedCompletions, baseline, this.#shutdown.signal),
    );
    if (tasks) this.#sweepResult = { tasks, directorySignature: tasks.length === 0 ? directorySignature : undefined };
    // A sweep with a baseline reads every file, so its duration does not predict that of the next.
    const durationMs = baseline ? 0 : performance.now() - startedAt;
    this.#nextSweepAt = performance.now() + Math.max(MIN_SWEEP_INTERVAL_MS, durationMs / MAX_SWEEP_DUTY_CYCLE);
  }

  /** Returns whether a later call of `report` has work, even if nothing changes. */
  hasPendingWork(): boolean {
    const { outbox, unfiled } = this.#store.state;
    return outbox.length > 0 || unfiled.length > 0 || this.#sweepResult !== undefined;
  }

  /** Must be called every few seconds, since a longer gap is taken for a suspend. */
  detectSuspend(now: number): void {
    this.#problems.detectSuspend(now);
  }

  async report(system: SystemSnapshot, changedIds: Set<string>): Promise<void> {
    const { state } = this.#store;
    const sweepResult = this.#sweepResult;
    const reports: Report[] = [];
    const enqueueReport = (report: Report): void => {
      reports.push(report);
      if (this.#notifier) state.outbox.push(report);
    };
    this.detectSuspend(system.now);
    await this.#completions.reportCompletions(system, changedIds, sweepResult?.tasks ?? [], enqueueReport);
    for (const report of await this.#problems.reportProblems(system)) enqueueReport(report);
    if ((await this.#saveState(sweepResult !== undefined)) && sweepResult) {
      Object.assign(state, { baseline: undefined, directorySignature: sweepResult.directorySignature });
      await this.#saveState();
    }
    if (sweepResult) this.#sweepResult = undefined;
    for (const { kind, message } of reports) this.#log(`${kind}: ${message}`);
    if (this.#notifier) this.#notifier.startDueNotifications(state.outbox);
    else await displayReports(reports);
  }

  /** Waits for `notify`: for the full outbox if `shouldDrain`, else briefly for the commands that are running. */
  async finish(shouldDrain: boolean): Promise<void> {
    this.#shutdown.abort();
    if (shouldDrain) await this.#notifier?.drainOutbox(this.#store.state.outbox);
    else await this.#notifier?.stopNotifications(NOTIFIER_STOP_TIMEOUT_MS);
    await this.#saveState();
  }

  /** Returns undefined after a failure, which the next call retries. */
  #saveState(shouldFlush = false): Promise<true | undefined> {
    return this.#errors.runOperation('save the report state', () => {
      this.#store.saveChanges(shouldFlush);
      return true as const;
    });
  }
}

/** Shows the attached clients one of `reports`, preferring one that is not `done`, with a count of the others. */
async function displayReports(reports: Report[]): Promise<void> {
  const report = reports.find(({ kind }) => kind !== 'done') ?? reports[0];
  const suffix = reports.length > 1 ? ` (and ${reports.length - 1} more)` : '';
  if (report) await displayMessageToClients(sanitizeLine(`tmuxq: ${report.message}${suffix}`), report.kind !== 'done');
}
