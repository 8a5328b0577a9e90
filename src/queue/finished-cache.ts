import { isStatUnchanged, lstatIfExists } from '../system/files.ts';
import { TERMINAL_LOCATIONS } from '../task/location.ts';
import type { Task } from '../task/task.ts';
import type { QueueContext } from './context.ts';
import { findFinishedTask } from './find.ts';
import { RescanTimer } from './rescan-timer.ts';

const UNUSED_TASK_TTL_MS = 60_000;

/** The finished tasks that a long-running process needs in each pass. done/ is not watched, so they are checked on a timer. */
export class FinishedTaskCache {
  readonly #queue: QueueContext;
  readonly #timer: RescanTimer;
  /** By id. `usedAt` is the time of the last refresh before the task was last asked for, on the monotonic clock. */
  readonly #entries = new Map<string, { task: Task; usedAt: number }>();
  #refreshedAt = performance.now();

  constructor(queue: QueueContext) {
    this.#queue = queue;
    this.#timer = new RescanTimer(queue);
  }

  /** Drops the tasks that are `isOutdated` or long unused, and if that check is due, those whose files have changed. */
  refresh(isOutdated: (task: Task) => boolean): void {
    this.#refreshedAt = performance.now();
    this.#dropEntries(({ task, usedAt }) => isOutdated(task) || this.#refreshedAt - usedAt > UNUSED_TASK_TTL_MS);
    // A new task with the same id renames the finished one, so an unchanged file is still the latest.
    if (this.#entries.size > 0 && this.#timer.isDue(TERMINAL_LOCATIONS))
      this.#timer.runRescan(() =>
        this.#dropEntries(({ task }) => !isStatUnchanged(task.stat, lstatIfExists(task.path))),
      );
  }

  /** The texts of the task are abridged. */
  findTask(id: string): Task | undefined {
    const task = this.#entries.get(id)?.task ?? findFinishedTask(this.#queue, id, 'abridged');
    if (task) this.#entries.set(id, { task, usedAt: this.#refreshedAt });
    return task;
  }

  #dropEntries(shouldDrop: (entry: { task: Task; usedAt: number }) => boolean): void {
    for (const [id, entry] of this.#entries) if (shouldDrop(entry)) this.#entries.delete(id);
  }
}
