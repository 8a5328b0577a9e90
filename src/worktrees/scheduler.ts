/*
 * Does the slow work on worktrees in the background of the dispatcher, or of a `work` loop where no dispatcher runs:
 * it prepares those of the tasks that are next in line, commits ended steps, and removes what is no longer needed.
 */

import { join, resolve } from 'node:path';
import { findCheckout, getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import type { QueueContext } from '../queue/context.ts';
import type { AgentRouting } from '../queue/routing.ts';
import { findUnfinishedTask, type QueueSnapshot } from '../queue/scan.ts';
import { listHeldTasks, selectNextTask } from '../queue/select.ts';
import { getWorktreePath } from '../queue/work-directory.ts';
import { ErrorLogger } from '../system/error-logger.ts';
import { hasErrorCode, ignoreNotFound } from '../system/errors.ts';
import { lstatIfExists, readTextFile } from '../system/files.ts';
import { getBackoffMs, waitUntil } from '../system/polling.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, hasStepEndedSinceGrant, isStepCommitted, isWorktreeKept } from '../task/worktree-entries.ts';
import {
  commitAndRemoveWorktrees,
  isCommitPending,
  listFinishedWithWorktree,
  mustPostponeRemoval,
  type WorkPredicate,
} from './cleanup.ts';
import { readWorktreeListing } from './readiness.ts';
import { readGitFile } from './repository.ts';
import { readWorktreeState } from './state.ts';
import type { TeamCommandContext } from './team-commands.ts';

/** A preparation that takes longer no longer keeps the task behind it from being prepared. */
const SLOW_PREPARATION_MS = 60_000;
/** The commit and removal of a finished task compete with the start of the next one, so they are delayed. */
const MIN_REMOVAL_DELAY_MS = 300;
const MAX_REMOVAL_DELAY_MS = 2000;
const MIN_RETRY_BACKOFF_MS = 1000;
const MAX_RETRY_BACKOFF_MS = 60_000;

export interface SchedulerOptions extends TeamCommandContext {
  /** Called when a job has changed what agents may claim. */
  onChange: () => void;
  /** Returns whether this process is claiming a task, which may include creating its worktree. */
  isClaiming?: () => boolean;
}

/** A task that is next in line, and an agent that could take it. */
export interface UpcomingTask {
  task: Task;
  agent: string;
}

/** Returns the held tasks that `needsWorktree`, and for each of `agents` the first such queued one. Pure. */
export function planUpcomingTasks(
  snapshot: QueueSnapshot,
  agents: readonly AgentRouting[],
  needsWorktree: (task: Task) => boolean,
): UpcomingTask[] {
  const tasks = snapshot.tasks.filter((task) => task.usesWorktree && needsWorktree(task));
  const held = tasks.flatMap((task) => (task.location.state === 'active' ? { task, agent: task.location.agent } : []));
  const queued = {
    ...snapshot,
    tasks: tasks.filter(({ location }) => location.state === 'queued'),
    unpreparedPaths: new Set<string>(),
  };
  const plannedPaths = new Set<string>();
  const next = agents.flatMap((agent) => {
    const task = selectNextTask(queued, agent, plannedPaths);
    if (task) plannedPaths.add(task.path);
    return task ? { task, agent: agent.name } : [];
  });
  return [...held, ...next];
}

/** Returns whether an agent may still write to the worktree of `task`, as it can until the turn that ended its step ends. */
export function mayStillChange(snapshot: QueueSnapshot, task: Task, isWorking: WorkPredicate): boolean {
  const agent = findLastGrant(task)?.agent;
  return snapshot.previousHolders.has(task.path) || (agent !== undefined && isWorking(agent, task.id));
}

export class WorktreeScheduler {
  readonly #queue: QueueContext;
  readonly #options: SchedulerOptions;
  readonly #errors: ErrorLogger;
  /** By task id. */
  readonly #jobs = new Map<string, Promise<unknown>>();
  /** By task id, the task's and the target's state at its last preparation, so that a failing one is not repeated. */
  readonly #preparedKeys = new Map<string, string>();

  /** By operation, when one that threw may run again, on the monotonic clock. */
  readonly #retries = new Map<string, { retryCount: number; retryAt: number }>();
  /** The running preparations by task id, oldest first. `startedAt` is on the monotonic clock. */
  readonly #preparations = new Map<string, { startedAt: number; isAgentWaiting: boolean }>();

  constructor(queue: QueueContext, options: SchedulerOptions) {
    this.#queue = queue;
    this.#options = options;
    this.#errors = new ErrorLogger(options.log);
  }

  /** Starts the jobs that `snapshot` calls for, and does not wait for them. `agents` are those to prepare for. */
  startJobs(snapshot: QueueSnapshot, agents: readonly AgentRouting[], isWorking: WorkPredicate): void {
    const { root } = this.#queue;
    const hasWorktrees = lstatIfExists(`${root}/${WORKTREES_DIRECTORY}`) !== undefined;
    if (this.#options.signal.aborted || (!hasWorktrees && !snapshot.tasks.some(({ usesWorktree }) => usesWorktree)))
      return;
    const { existingIds, unclaimed } = readWorktreeListing(root);
    // Limited, since every `setup` may be slow.
    const slowIds = [...this.#preparations]
      .flatMap(([id, { startedAt }]) => (performance.now() - startedAt > SLOW_PREPARATION_MS ? id : []))
      .slice(0, agents.length);
    const needsWorktree = ({ id }: Task): boolean =>
      (!existingIds.has(id) || unclaimed.has(id)) && !slowIds.includes(id);
    const upcoming = planUpcomingTasks(snapshot, agents, needsWorktree);
    const upcomingIds = new Set([...upcoming.map(({ task }) => task.id), ...slowIds]);
    for (const each of upcoming) this.#prepareAhead(each, listHeldTasks(snapshot, each.agent).length > 0);
    for (const id of this.#preparedKeys.keys()) if (!upcomingIds.has(id)) this.#preparedKeys.delete(id);
    const isOverLimit = unclaimed.size > Math.max(upcomingIds.size, snapshot.agents.length);
    for (const [id, state] of unclaimed) {
      const task = findUnfinishedTask(snapshot, id);
      const isSurplus =
        isOverLimit && !!state.unclaimed?.isNewBranch && task?.location.state === 'queued' && !upcomingIds.has(id);
      if (!task?.usesWorktree || isSurplus) this.#discard(id, isSurplus);
    }
    for (const task of snapshot.tasks) {
      const hasEndedStep = task.location.state === 'queued' && existingIds.has(task.id) && hasStepEndedSinceGrant(task);
      if (hasEndedStep && !isStepCommitted(task) && !mayStillChange(snapshot, task, isWorking))
        this.#startJob(task.id, 'commit', async () => {
          if (!(await (await import('./commit.ts')).commitQueuedTask(this.#queue, task))) this.#options.onChange();
        });
    }
    for (const task of listFinishedWithWorktree(this.#queue, snapshot.tasksById).filter(
      (each) => !isWorktreeKept(each),
    )) {
      this.#startJob(task.id, 'remove', async () => {
        await this.#delayRemoval(task);
        const wasPending = isCommitPending(root, task);
        await commitAndRemoveWorktrees(this.#queue, [task], isWorking, this.#options);
        if (wasPending) this.#options.onChange();
      });
    }
  }

  async waitForJobs(): Promise<void> {
    while (this.#jobs.size > 0) await Promise.all(this.#jobs.values());
  }

  #prepareAhead({ task, agent }: UpcomingTask, isAgentBusy: boolean): void {
    const queue = this.#queue;
    const { id } = task;
    const hasWorktree = (): boolean => lstatIfExists(getWorktreePath(queue.root, id)) !== undefined;
    // Without `setup`, a free agent's claim creates the worktree just as soon.
    if (this.#jobs.has(id) || (!queue.team.setup && !isAgentBusy && !hasWorktree())) return;
    // Once it is set up, the claimer does the rest, and must not wait for this job's lock.
    const isHeld = task.location.state === 'active';
    if (isHeld && hasWorktree() && (!queue.team.setup || readWorktreeState(queue.root, id).setup)) return;
    const inputs = [task.history.length, task.metadata.after, queue.team.setup, getTargetSignature(queue)];
    const getKey = (): string => JSON.stringify([inputs, hasWorktree(), readWorktreeState(queue.root, id).setup]);
    if (this.#preparedKeys.get(id) === getKey()) return;
    this.#startJob(id, 'prepare', async () => {
      const { prepareWorktreeAhead, refreshWorktreeIndex } = await import('./prepare.ts');
      this.#preparations.set(id, { startedAt: performance.now(), isAgentWaiting: !isAgentBusy || isHeld });
      const wasNeeded = await prepareWorktreeAhead(queue, id, agent, this.#options).finally(() =>
        this.#preparations.delete(id),
      );
      if (!wasNeeded) return;
      this.#preparedKeys.set(id, getKey());
      this.#options.onChange();
      if (isAgentBusy) await refreshWorktreeIndex(queue.root, id, this.#options.signal);
    });
  }

  async #delayRemoval({ endedAt = 0 }: Task): Promise<void> {
    const getAgeMs = (): number => Math.abs(Date.now() - endedAt);
    const isAnyAgentWaiting = (): boolean =>
      this.#options.isClaiming?.() || this.#preparations.values().some(({ isAgentWaiting }) => isAgentWaiting);
    await waitUntil(() => getAgeMs() > MIN_REMOVAL_DELAY_MS && !isAnyAgentWaiting(), {
      timeoutMs: MAX_REMOVAL_DELAY_MS - getAgeMs(),
      intervalMs: 50,
      signal: this.#options.signal,
    });
  }

  #discard(id: string, isSurplus: boolean): void {
    if (this.#jobs.has(id) || mustPostponeRemoval(this.#queue, id, this.#options)) return;
    this.#startJob(id, 'discard', async () => {
      // A scan can miss a task during its rename.
      const isNeeded = ({ usesWorktree, location }: Task): boolean =>
        usesWorktree && !(isSurplus && location.state === 'queued');
      const outcome = await (await import('./remove.ts')).discardUnclaimedWorktree(this.#queue, id, isNeeded, {
        commandContext: this.#options,
      });
      if (outcome?.type === 'removed') this.#options.log(`removed the unused worktree of ${id}`);
      if (outcome?.type === 'kept') this.#options.log(`kept the unused worktree of ${id}: ${outcome.reason}`);
    });
  }

  #startJob(id: string, operation: string, job: () => Promise<unknown>): void {
    const name = `${operation} the worktree of ${id}`;
    const { retryCount = 0, retryAt = 0 } = this.#retries.get(name) ?? {};
    if (this.#jobs.has(id) || performance.now() < retryAt) return;
    this.#retries.delete(name);
    const runJob = (): Promise<unknown> =>
      job().catch((error: unknown) => {
        if (hasErrorCode(error, 'aborted')) return;
        const backoffMs = getBackoffMs(retryCount, MIN_RETRY_BACKOFF_MS, MAX_RETRY_BACKOFF_MS);
        this.#retries.set(name, { retryCount: retryCount + 1, retryAt: performance.now() + backoffMs });
        throw error;
      });
    this.#jobs.set(
      id,
      this.#errors.runOperation(name, runJob).finally(() => this.#jobs.delete(id)),
    );
  }
}

/** Changes when the target may have moved. It costs a few stats, where asking git would cost a process. */
export function getTargetSignature({ root, routing }: QueueContext): string {
  const checkout = findCheckout(getProjectDirectory(root)) ?? root;
  // The project may itself be a linked worktree, or a submodule.
  const gitDirectory = readGitFile(checkout) ?? join(checkout, '.git');
  const commonLink = ignoreNotFound(() => readTextFile(join(gitDirectory, 'commondir')).trimEnd());
  const commonDirectory = resolve(gitDirectory, commonLink ?? '.');
  return [
    ...['HEAD', 'logs/HEAD'].map((name) => join(gitDirectory, name)),
    ...['packed-refs', 'reftable', `refs/heads/${routing.target}`].map((name) => join(commonDirectory, name)),
  ]
    .map((path) => lstatIfExists(path)?.ctimeMs)
    .join();
}
