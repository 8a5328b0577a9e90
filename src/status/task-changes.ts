/* Turns consecutive scans into the states that each task passed through. */

import { isTerminalState, parseLocation, type TaskLocation, type TaskState } from '../task/location.ts';
import type { Task } from '../task/task.ts';
import type { TrailEntry } from '../task/trail.ts';

/** How long a claim's trail entry may follow its rename. */
const CLAIM_ENTRY_TIMEOUT_MS = 1000;
const MAX_DEPARTED_TASK_COUNT = 1000;

type StateChange = [state: TaskState | 'invalid', agent?: string];
export type TaskChange = [id: string, ...StateChange];

export class TaskChangeTracker {
  readonly #startedAt: number;
  readonly #hasFileChanged: (task: Task) => boolean;
  /** By id, the unfinished tasks of the last scan. */
  #tasks?: Map<string, Task[]>;
  /**
   * By id, the tasks that last finished or were absent from a scan. The watcher may name a finished task once more, and a
   * scan misses a task that is renamed into a directory which it has already read.
   */
  readonly #departedTasks = new Map<string, Task>();
  /** By id, the active tasks of the last scan whose report waits for a claim entry. */
  #deferredTasks = new Map<string, Task>();
  /** The tasks that were reported as active before their claim entry was written. */
  readonly #awaitedClaims = new WeakSet<Task>();

  /** `hasFileChanged` returns whether the file of a task was moved or written since it was read. */
  constructor(startedAt: number, hasFileChanged: (task: Task) => boolean) {
    this.#startedAt = startedAt;
    this.#hasFileChanged = hasFileChanged;
  }

  /** Returns the changes since the previous call. The first call returns none. */
  recordScan(scannedTasks: readonly Task[], finishedTasks: readonly Task[], now: number): TaskChange[] {
    const changes: TaskChange[] = [];
    const deferredTasks = this.#deferredTasks;
    this.#deferredTasks = new Map();
    const reportTask = (task: Task, previous?: Task): Task => {
      if (this.#isClaimPending(task, previous)) this.#awaitedClaims.add(task);
      if (this.#tasks) for (const change of this.#listStateChanges(task, previous)) changes.push([task.id, ...change]);
      return task;
    };
    const recordTask = (task: Task): Task | never[] => {
      const present = this.#tasks?.get(task.id) ?? [];
      if (present.includes(task)) return task;
      const [deferred, departed] = [deferredTasks.get(task.id), this.#departedTasks.get(task.id)];
      const lastRead = findPreviousRead(task, present, departed);
      const previous = deferred && hasMovedWithoutEntry(task, deferred) ? reportTask(deferred, lastRead) : lastRead;
      if (!this.#isInTransition(task, previous, now)) return reportTask(task, previous);
      if (!task.isEmpty && !this.#hasFileChanged(task)) this.#deferredTasks.set(task.id, task);
      return previous && previous !== departed ? previous : [];
    };
    const tasks = Map.groupBy(scannedTasks.flatMap(recordTask), ({ id }) => id);
    const absentTasks = this.#tasks?.entries().flatMap(([id, group]) => (tasks.has(id) ? [] : group)) ?? [];
    this.#recordDepartures([...absentTasks, ...finishedTasks.flatMap(recordTask)]);
    this.#tasks = tasks;
    return changes;
  }

  #recordDepartures(tasks: Task[]): void {
    const excessCount = Math.max(this.#departedTasks.size - MAX_DEPARTED_TASK_COUNT, 0);
    for (const id of this.#departedTasks.keys().take(excessCount)) this.#departedTasks.delete(id);
    for (const task of tasks) {
      // Deleting it first puts the entry last.
      this.#departedTasks.delete(task.id);
      this.#departedTasks.set(task.id, task);
    }
  }

  /** Returns whether the report of `task` must wait for a later scan. */
  #isInTransition(task: Task, previous: Task | undefined, now: number): boolean {
    if (isTerminalState(task.location.state)) return false;
    if (task.isEmpty || !this.#tasks) return task.isEmpty;
    // Only the claim entry will show whether the task came through queue/.
    if (this.#isClaimPending(task, previous) && previous?.location.state !== 'queued')
      return Math.abs(now - task.stat.ctimeMs) < CLAIM_ENTRY_TIMEOUT_MS || this.#hasFileChanged(task);
    // A rename between a scan's open and its read pairs the old location with a newer trail.
    return task.trail.length !== (previous?.trail.length ?? 0) && this.#hasFileChanged(task);
  }

  /** A task that returns to its last holder seems to have a claim, which is then the earlier one. */
  #isClaimPending({ location, claim, history }: Task, previous?: Task): boolean {
    if (location.state !== 'active') return false;
    const hasNoNewEntry = previous?.history.length === history.length;
    return !claim || (hasNoNewEntry && (previous.location.state === 'queued' || this.#awaitedClaims.has(previous)));
  }

  /** The trail fills in the states that a quick task passed through between two scans. */
  #listStateChanges(task: Task, previous?: Task): StateChange[] {
    const newEntries =
      previous && continuesTrail(task, previous)
        ? task.history.slice(previous.history.length)
        : task.history.filter(({ time }) => time >= this.#startedAt);
    const [first] = newEntries;
    const isFirstReported =
      previous &&
      this.#awaitedClaims.has(previous) &&
      first?.event === 'claimed' &&
      first.agent === previous.location.agent;
    const changes = [
      ...newEntries.slice(isFirstReported ? 1 : 0).flatMap((entry) => listEntryChanges(entry, task)),
      getCurrentChange(task),
    ];
    // A file that was out of the root for a while is queued again, although nothing else has changed.
    const hasReturned = !first && task.location.state === 'queued' && !this.#tasks?.has(task.id);
    const earlier = [previous && !hasReturned ? getCurrentChange(previous) : [], ...changes];
    return changes.filter((change, index) => change.join() !== earlier[index]?.join());
  }
}

/** `present` and `departed` have the id of `task`. An edited file no longer continues its trail. */
function findPreviousRead(task: Task, present: Task[], departed?: Task): Task | undefined {
  return (
    present.concat(departed ?? []).find((each) => continuesTrail(task, each)) ??
    present.find(({ path, trail }) => path === task.path || trail.length === 0)
  );
}

function hasMovedWithoutEntry(task: Task, previous: Task): boolean {
  return (
    task.path !== previous.path && task.history.length === previous.history.length && continuesTrail(task, previous)
  );
}

/** Returns whether `task` is a later read of the file that `previous` was read from. */
function continuesTrail(task: Task, previous: Task): boolean {
  // A dropped file's first entry gets the file's mtime.
  const getEntryTime = ({ trail, stat }: Task): number | undefined =>
    trail.length > 0 ? trail[Math.max(previous.trail.length - 1, 0)]?.time : Math.floor(stat.mtimeMs);
  return getEntryTime(task) === getEntryTime(previous);
}

/** A plain `mv` or `cp` into queue/ has no entry, so the `from` of the next entry is its only record. */
function listEntryChanges({ agent, from = '', into = '' }: TrailEntry, task: Task): StateChange[] {
  const location = parseLocation(into);
  const change: StateChange = location ? getChange(location, task) : ['active', agent];
  return parseLocation(from)?.state === 'queued' && !task.parseError ? [['queued'], change] : [change];
}

function getCurrentChange(task: Task): StateChange {
  return task.parseError && !isTerminalState(task.location.state) ? ['invalid'] : getChange(task.location, task);
}

function getChange({ state, agent }: TaskLocation, { lastHolder }: Task): StateChange {
  return state === 'queued' ? [state] : [state, agent ?? lastHolder];
}
