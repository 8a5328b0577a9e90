import { setTimeout as sleep } from 'node:timers/promises';
import type { Agent } from '../agents/inspect.ts';
import { addWorktreeBlockers } from '../agents/previous-holder.ts';
import type { AgentState } from '../agents/state.ts';
import { stopPreviousHolder } from '../agents/stop-previous-holder.ts';
import type { ClaimOutcome } from '../queue/claim.ts';
import { type Logger, type QueueContext, refreshTeam } from '../queue/context.ts';
import { scanAndReconcile } from '../queue/reconcile.ts';
import type { QueueSnapshot } from '../queue/scan.ts';
import { listHeldTasks } from '../queue/select.ts';
import { runWatchLoop, type WatchContext } from '../queue/watch.ts';
import { Reporter } from '../reports/reporter.ts';
import { createSnapshotCollector, type SystemSnapshot } from '../status/collect.ts';
import { IdleDetector } from '../status/idle.ts';
import { ErrorLogger } from '../system/error-logger.ts';
import {
  acquireOrRenewLease,
  DISPATCHER_LEASE_DIRECTORY,
  LEASE_RENEWAL_INTERVAL_MS,
  releaseLease,
} from '../system/lease.ts';
import { getBackoffMs } from '../system/polling.ts';
import { withControlMode } from '../tmux/run.ts';
import { BranchJobs } from './branch-jobs.ts';
import { executeAction } from './execute.ts';
import { JobRunner } from './jobs.ts';
import { createPaneLabeler } from './pane-labels.ts';
import { type DispatchAction, planActions } from './plan.ts';
import { Recovery } from './recovery.ts';
import { recordTurnFromScreen } from './screen-events.ts';
import { logStartup } from './startup-log.ts';

/** The backoff for a task file that is still being written. */
const INITIAL_WRITER_BACKOFF_MS = 20;
const MAX_WRITER_BACKOFF_MS = 500;
/** How long an agent gets no action after one has failed. */
const ERROR_BACKOFF_MS = 2000;
/** How long running jobs may delay the dispatcher's exit. */
const SHUTDOWN_TIMEOUT_MS = 2000;
/** How long the rest of a pass waits for a nudge from the fast path. */
const FAST_PATH_TIMEOUT_MS = 15;

export interface DispatchOptions {
  log: Logger;
  once?: boolean;
  signal?: AbortSignal;
}

/** Assigns, nudges and reports. Each pass collects a snapshot, plans actions and starts a job for each. */
export async function runDispatcher(queue: QueueContext, { log, once, signal }: DispatchOptions): Promise<void> {
  using dispatcher = new Dispatcher(queue, log);
  // A single run makes no passes while it waits for `notify` or `check`, and the next one must not take over.
  using _timer = once ? setInterval(() => dispatcher.renewLeases(), LEASE_RENEWAL_INTERVAL_MS) : undefined;
  await dispatcher.start();
  await (once
    ? dispatcher.runOnce()
    : withControlMode(() => runWatchLoop(queue, signal, (watchContext) => dispatcher.runPass(watchContext))));
  await dispatcher.shutDown(once === true);
}

class Dispatcher implements Disposable {
  readonly #queue: QueueContext;
  readonly #log: Logger;
  readonly #collectSnapshot: ReturnType<typeof createSnapshotCollector>;
  readonly #idleDetector: IdleDetector;
  readonly #jobs: JobRunner;
  readonly #branchJobs: BranchJobs;
  readonly #recovery: Recovery;
  /** A job other than a nudge has changed the queue or an agent. */
  #hasChange = false;
  /** By task path. `retryAt` is on the monotonic clock. */
  readonly #writerBackoffs = new Map<string, { retryCount: number; retryAt: number }>();
  readonly #labelPanes: ReturnType<typeof createPaneLabeler>;
  /** By agent name. A screen that is captured during a redraw reads as `unknown`, which says nothing about the turn. */
  readonly #lastKnownStates = new Map<string, AgentState>();
  #lastSnapshot?: SystemSnapshot;
  #reporter?: Reporter;
  #requestPass = (): void => {};
  readonly #errors: ErrorLogger;

  constructor(queue: QueueContext, log: Logger) {
    this.#queue = queue;
    this.#log = log;
    this.#errors = new ErrorLogger(log);
    this.#labelPanes = createPaneLabeler(queue);
    this.#idleDetector = new IdleDetector(queue);
    this.#jobs = new JobRunner(this.#errors);
    this.#branchJobs = new BranchJobs(queue, log, () => this.#handleChange());
    this.#recovery = new Recovery(queue, log);
    this.#collectSnapshot = createSnapshotCollector(queue, () => scanAndReconcile(queue, log));
  }

  [Symbol.dispose](): void {
    this.#branchJobs[Symbol.dispose]();
    releaseLease(this.#queue.root, DISPATCHER_LEASE_DIRECTORY);
  }

  async start(): Promise<void> {
    this.#branchJobs.renewSetupLease();
    await logStartup(this.#queue.root, (await this.#collectSnapshot()).agents, this.#log);
  }

  renewLeases(): void {
    acquireOrRenewLease(this.#queue.root, DISPATCHER_LEASE_DIRECTORY);
    this.#branchJobs.renewSetupLease();
  }

  async runPass(watchContext: WatchContext): Promise<undefined> {
    this.#requestPass = watchContext.requestIteration;
    await this.#errors.runOperation('dispatch', async () => {
      if (this.#idleDetector.isUnchanged(watchContext) && !this.#reporter?.hasPendingWork()) return this.#runIdlePass();
      refreshTeam(this.#queue, this.#log);
      if (watchContext.changedIds.size > 0) await this.#assignToIdleAgents();
      const system = this.#updateSnapshot(
        await this.#idleDetector.collectSnapshot(watchContext, () => this.#collectSnapshot(watchContext)),
      );
      this.#stopPreviousHolders(system);
      this.#startActions(system.queueSnapshot, this.#planActions(system.queueSnapshot, system.agents));
      await this.#runMaintenance(system, watchContext.changedIds);
    });
  }

  /** Acts and reports, and does so again whenever a commit, a `setup`, a merge or a recovery has changed the queue. */
  async runOnce(): Promise<void> {
    this.#acquireLeadership();
    this.#stopPreviousHolders(await this.#collectSnapshot());
    await this.#jobs.waitForJobs();
    const attemptedKeys = new Set<string>();
    do {
      this.#hasChange = false;
      await this.#runNewActions(attemptedKeys);
      await this.#reporter?.sweep();
      await this.#runMaintenance(await this.#collectSnapshot(), new Set());
      await Promise.all([this.#branchJobs.waitForJobs(), this.#jobs.waitForJobs()]);
    } while (this.#hasChange);
  }

  /** Executes each planned action that is not in `attemptedKeys`, until no new one is planned. */
  async #runNewActions(attemptedKeys: Set<string>): Promise<void> {
    const getActionKey = ({ agent, task }: DispatchAction): string => `${agent.name}/${task.id}`;
    for (let actions: DispatchAction[] | undefined; actions?.length !== 0;) {
      const system = this.#updateSnapshot(await this.#collectSnapshot());
      actions = this.#planActions(system.queueSnapshot, system.agents).filter(
        (action) => !attemptedKeys.has(getActionKey(action)),
      );
      for (const action of actions) attemptedKeys.add(getActionKey(action));
      this.#startActions(system.queueSnapshot, actions);
      await this.#jobs.waitForJobs();
    }
  }

  async shutDown(isOnce: boolean): Promise<void> {
    await Promise.race([
      this.#jobs.waitForJobs(),
      ...(isOnce ? [] : [sleep(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false })]),
    ]);
    await this.#reporter?.finish(isOnce);
  }

  /** What remains of a pass while nothing changes. */
  #runIdlePass(): void {
    this.renewLeases();
    this.#reporter?.detectSuspend(Date.now());
  }

  /** The fast path. It plans from the last snapshot's agents, since `executeAction` captures the pane again. */
  async #assignToIdleAgents(): Promise<void> {
    const idleAgents = this.#lastSnapshot?.agents.filter(({ state, adapter }) => state === 'ready' && adapter) ?? [];
    if (idleAgents.length === 0) return;
    const snapshot = addWorktreeBlockers(this.#queue.root, await scanAndReconcile(this.#queue, this.#log));
    const actions = this.#planActions(
      snapshot,
      idleAgents.filter(({ name }) => listHeldTasks(snapshot, name).length === 0),
    );
    const jobs = this.#startActions(snapshot, actions);
    if (jobs.length > 0) await Promise.race([Promise.all(jobs), sleep(FAST_PATH_TIMEOUT_MS)]);
  }

  /** Keeps `system` as the last snapshot, and records the turn events that only its screens show. */
  #updateSnapshot(system: SystemSnapshot): SystemSnapshot {
    const changed = system.agents.filter((agent) =>
      recordTurnFromScreen(this.#queue, agent, this.#lastKnownStates.get(agent.name)),
    );
    for (const { name, state } of system.agents) if (state !== 'unknown') this.#lastKnownStates.set(name, state);
    if (changed.length > 0) this.#requestPass();
    this.#lastSnapshot = system;
    return system;
  }

  #planActions(snapshot: QueueSnapshot, agents: Agent[]): DispatchAction[] {
    const now = performance.now();
    const deferredPaths = [...this.#writerBackoffs].flatMap(([path, { retryAt }]) => (retryAt > now ? path : []));
    const freeAgents = agents.filter(({ name }) => !this.#jobs.hasJob(name));
    return planActions(
      snapshot,
      freeAgents,
      [...deferredPaths, ...this.#jobs.listTaskPaths()],
      this.#lastSnapshot?.agents,
    );
  }

  #startActions(snapshot: QueueSnapshot, actions: DispatchAction[]): Promise<void>[] {
    return actions.map((action) =>
      this.#jobs.startJob(action.agent.name, () => this.#runAction(snapshot, action), action.task.path),
    );
  }

  async #runAction(snapshot: QueueSnapshot, action: DispatchAction): Promise<void> {
    const execute = async (): Promise<ClaimOutcome['type'] | 'skipped'> =>
      (await executeAction(this.#queue, snapshot, action, this.#log)) ?? 'skipped';
    const outcome = (await this.#errors.runOperation(`nudge ${action.agent.name}`, execute)) ?? 'failed';
    if (outcome === 'failed') await sleep(ERROR_BACKOFF_MS);
    if (outcome === 'being-written') this.#deferTask(action.task.path);
    else this.#writerBackoffs.delete(action.task.path);
    this.#requestPass();
  }

  /** The first retry is immediate. */
  #deferTask(path: string): void {
    const retryCount = this.#writerBackoffs.get(path)?.retryCount ?? 0;
    const delayMs = retryCount > 0 ? getBackoffMs(retryCount, INITIAL_WRITER_BACKOFF_MS, MAX_WRITER_BACKOFF_MS) : 0;
    this.#writerBackoffs.set(path, { retryCount: retryCount + 1, retryAt: performance.now() + delayMs });
  }

  #stopPreviousHolders({ queueSnapshot, agents }: SystemSnapshot): void {
    for (const task of queueSnapshot.previousHolders.size > 0 ? queueSnapshot.tasks : []) {
      const agent = agents.find(({ name }) => name === queueSnapshot.previousHolders.get(task.path));
      if (!agent) continue;
      void this.#jobs.startJob(agent.name, async () => {
        const line = await stopPreviousHolder(this.#queue, agent, task);
        if (line) this.#log(line);
      });
    }
  }

  #startRecovery(system: SystemSnapshot): void {
    for (const action of this.#recovery.planActions(system)) {
      void this.#jobs.startJob(action.agent.name, async () => {
        if (await this.#recovery.executeAction(action)) this.#handleChange();
      });
    }
  }

  #handleChange(): void {
    this.#hasChange = true;
    this.#requestPass();
  }

  /** Of several dispatchers, all nudge, and only the holder of the lease reports. */
  #acquireLeadership(): boolean {
    const isLeader = acquireOrRenewLease(this.#queue.root, DISPATCHER_LEASE_DIRECTORY);
    this.#reporter = isLeader
      ? (this.#reporter ?? new Reporter(this.#queue, this.#log, () => this.#requestPass()))
      : undefined;
    return isLeader;
  }

  async #runMaintenance(system: SystemSnapshot, changedIds: Set<string>): Promise<void> {
    const isLeader = this.#acquireLeadership();
    await this.#errors.runOperation('schedule worktrees and merges', () =>
      this.#branchJobs.startJobs(system, isLeader),
    );
    if (isLeader) {
      await this.#reporter?.report({ ...system, hasDispatcher: true }, changedIds);
      this.#startRecovery(system);
      void this.#jobs.startJob('/sweep', () => this.#reporter?.sweep());
      await this.#labelPanes(system);
    }
  }
}
