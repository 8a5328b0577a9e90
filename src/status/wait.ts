/* Waits until tasks have finished, or only the user can move them on. */

import { scanWithWorktreeBlockers } from '../agents/previous-holder.ts';
import { BranchInspector } from '../merge/branch-status.ts';
import { invalidateCaches, type QueueContext, refreshTeam } from '../queue/context.ts';
import { findFinishedTask, findTask, findTaskById } from '../queue/find.ts';
import { findUnfinishedTask, scanQueue } from '../queue/scan.ts';
import { includeTasks } from '../queue/scopes.ts';
import { createChainExplainer, needsUser } from '../queue/wait-reasons.ts';
import { runWatchLoop, type WatchContext } from '../queue/watch.ts';
import { getErrorMessage, hasErrorCode } from '../system/errors.ts';
import { isOnSshfs } from '../system/sshfs.ts';
import { isTerminalState } from '../task/location.ts';
import { listSkippedSteps } from '../task/replay.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, isStepCommitted } from '../task/worktree-entries.ts';
import { listFinishedWithWorktree } from '../worktrees/cleanup.ts';
import { type TaskInfo, toTaskInfo } from './task-list.ts';
import { listUnreportedFailures, markReported } from './unreported.ts';

/** An agent or a dependency that is missing now may appear in a moment, as when a script starts both. */
const TRANSIENT_PROBLEM_TIMEOUT_MS = 2000;

export interface Waited {
  /** Every task is done, and none skipped a step. */
  ok: boolean;
  /** The signal ended the wait while tasks were still in progress. */
  aborted: boolean;
  tasks: TaskInfo[];
  /** The ids of tasks that were deleted meanwhile. */
  missing: string[];
}

export interface WaitOptions {
  signal?: AbortSignal;
  onProgress?: (tasks: TaskInfo[]) => void;
}

/** With `all`, it also covers the tasks that are added meanwhile, the failures that no `wait` has reported, and uncommitted work. */
export async function waitForTasks(
  queue: QueueContext,
  names: string[] | 'all',
  options: WaitOptions = {},
): Promise<Waited> {
  const waiter = new TaskWaiter(queue, names, options);
  let isSettled = await waiter.checkSettled([]);
  if (isSettled) return waiter.createResult(true);
  const check = async ({ changedIds }: WatchContext): Promise<boolean> =>
    (isSettled = await waiter.checkSettled(changedIds));
  const pendingIds = await runWatchLoop(queue, options.signal, check);
  // The last task may have finished while the loop was waiting.
  return waiter.createResult(isSettled || (await waiter.checkSettled(pendingIds)));
}

class TaskWaiter {
  readonly #queue: QueueContext;
  readonly #includesNewTasks: boolean;
  readonly #options: WaitOptions;
  readonly #ids: Set<string>;
  /** By id, so that a finished task is not read again in each scan. */
  readonly #finishedTasks = new Map<string, Task>();
  readonly #commitErrors = new Map<string, string>();
  #infos: TaskInfo[] = [];
  #transientSince?: number;

  constructor(queue: QueueContext, names: string[] | 'all', options: WaitOptions) {
    this.#queue = queue;
    this.#includesNewTasks = names === 'all';
    this.#options = options;
    this.#ids = new Set(names === 'all' ? [] : resolveNames(queue, names));
    if (names === 'all') this.#addUnreportedFailures();
  }

  /** Returns whether no task is in progress, and the work of each done one is on its branch. */
  async checkSettled(changedIds: Iterable<string>): Promise<boolean> {
    if (!this.#scan(changedIds)) return false;
    // Without file events, a task can arrive and fail between two scans.
    if (this.#includesNewTasks && isOnSshfs(this.#queue.root)) this.#addUnreportedFailures();
    // One scan can miss a task in flight, and a task that had ended may have run again since.
    if (!this.#scanWithoutCaches()) return false;
    const endTimes = await this.#commitDoneTasks();
    if (!endTimes) return false;
    if (endTimes.size === 0) return true;
    // A task whose work cannot be put on its branch has gone back to its builder.
    if (!this.#scanWithoutCaches()) return false;
    const hasNewlyEnded = this.#finishedTasks
      .values()
      .some((task) => needsCommit(task) && endTimes.get(task.id) !== task.endedAt);
    return hasNewlyEnded ? this.checkSettled([]) : true;
  }

  createResult(isSettled: boolean): Waited {
    const missing = [...this.#ids.difference(new Set(this.#infos.map(({ id }) => id)))];
    const inspector = new BranchInspector(this.#queue);
    let ok = isSettled && missing.length === 0;
    const tasks = this.#infos.map((listed) => {
      const task = this.#finishedTasks.get(listed.id);
      const info = task ? toTaskInfo(task, undefined, inspector) : listed;
      const commitError = this.#commitErrors.get(info.id);
      if (task?.location.state === 'done' && listSkippedSteps(task).length === 0 && !commitError) return info;
      ok = false;
      if (isSettled && task && task.location.state !== 'canceled') markReported(task);
      return commitError ? { ...info, waiting: `its work is not all on its branch: ${commitError}` } : info;
    });
    return { ok, aborted: !isSettled, tasks, missing };
  }

  #addUnreportedFailures(): void {
    for (const task of listEarlierFailures(this.#queue).filter(({ reportKind }) => !reportKind)) {
      this.#ids.add(task.id);
      this.#finishedTasks.set(task.id, task);
    }
  }

  #scanWithoutCaches(): boolean {
    this.#finishedTasks.clear();
    invalidateCaches(this.#queue);
    return this.#scan([]);
  }

  /** Returns whether each task has finished or has a lasting problem. */
  #scan(changedIds: Iterable<string>): boolean {
    const queue = this.#queue;
    refreshTeam(queue);
    const snapshot = scanWithWorktreeBlockers(
      queue,
      this.#includesNewTasks ? undefined : includeTasks(queue, this.#ids),
    );
    const explainWait = createChainExplainer(snapshot);
    for (const id of this.#includesNewTasks ? [...changedIds, ...snapshot.tasksById.keys()] : []) {
      const task = this.#ids.has(id)
        ? undefined
        : (findUnfinishedTask(snapshot, id) ?? findFinishedOrMovedTask(queue, id));
      if (task && !task.reportKind) this.#ids.add(id);
    }
    let isInProgress = false;
    let isTransient = false;
    this.#infos = [...this.#ids].flatMap((id) => {
      const task =
        findUnfinishedTask(snapshot, id) ?? this.#finishedTasks.get(id) ?? findFinishedOrMovedTask(queue, id);
      if (task && isTerminalState(task.location.state)) {
        this.#finishedTasks.set(id, task);
        return toTaskInfo(task);
      }
      this.#finishedTasks.delete(id);
      const reason = task && explainWait(task);
      isInProgress ||= task !== undefined && !needsUser(reason);
      isTransient ||= task === undefined || reason?.isTransient === true;
      return task ? toTaskInfo(task, reason?.message) : [];
    });
    this.#options.onProgress?.(this.#infos);
    this.#transientSince = isTransient && !isInProgress ? (this.#transientSince ?? performance.now()) : undefined;
    return (
      !isInProgress &&
      (this.#transientSince === undefined || performance.now() - this.#transientSince > TRANSIENT_PROBLEM_TIMEOUT_MS)
    );
  }

  /**
   * So that `tmuxq wait ID && git merge tmuxq/ID` finds all of the work. Returns the end time of each task by id, or
   * undefined if the signal aborts while another process has a worktree's lock.
   */
  async #commitDoneTasks(): Promise<Map<string, number | undefined> | undefined> {
    this.#commitErrors.clear();
    const endTimes = new Map(
      this.#finishedTasks
        .values()
        .filter(needsCommit)
        .map(({ id, endedAt }) => [id, endedAt]),
    );
    for (const id of endTimes.keys()) {
      const { commitFinishedTask } = await import('../worktrees/commit.ts');
      try {
        await commitFinishedTask(this.#queue, id, this.#options.signal);
      } catch (error) {
        if (hasErrorCode(error, 'aborted')) return undefined;
        this.#commitErrors.set(id, getErrorMessage(error));
      }
    }
    return endTimes;
  }
}

/** One scan finds every name that is a whole id, where `findTask` would list queue/ for each. */
function resolveNames(queue: QueueContext, names: string[]): string[] {
  const snapshot = scanQueue(queue, includeTasks(queue, names));
  return names.map(
    (name) =>
      (
        findUnfinishedTask(snapshot, name) ??
        findFinishedTask(queue, name, 'abridged') ??
        findTask(queue, name, 'abridged')
      ).id,
  );
}

/** For a task that a scan has not found unfinished. It has finished, or was moved during the scan. */
function findFinishedOrMovedTask(queue: QueueContext, id: string): Task | undefined {
  return findFinishedTask(queue, id, 'abridged') ?? findTaskById(queue, id, 'abridged');
}

function needsCommit({ location, usesWorktree }: Task): boolean {
  return location.state === 'done' && usesWorktree;
}

/** The tasks that ended before `wait --all` began, and whose failure is unreported or whose work is uncommitted. */
function listEarlierFailures(queue: QueueContext): Task[] {
  const uncommitted = listFinishedWithWorktree(queue).filter(
    (task) => needsCommit(task) && findLastGrant(task) && !isStepCommitted(task),
  );
  return [...listUnreportedFailures(queue), ...uncommitted];
}
