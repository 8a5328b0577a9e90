/* While a watcher runs, a cache is still checked against the directories, since an event can be late, lost or never sent. */

import { lstatIfExists } from '../system/files.ts';
import type { TaskLocation } from '../task/location.ts';
import type { QueueContext } from './context.ts';

/** The time from one rescan to the next is `factor` times its duration, and at most `maxMs`. */
const INTERVALS = {
  /** A directory has changed, perhaps from another host. */
  changed: { factor: 100, maxMs: 5000 },
  /** Only an edit in place can have been missed. */
  unchanged: { factor: 2000, maxMs: 30_000 },
};
/** A directory that changed more recently may change again without a new ctime. */
export const CTIME_RESOLUTION_MS = 2000;

export class RescanTimer {
  readonly #queue: QueueContext;
  /** Times are on the monotonic clock. */
  #last?: { invalidationCount: number; startedAt: number; durationMs: number };
  #signature = { value: '', seenAt: 0 };

  constructor(queue: QueueContext) {
    this.#queue = queue;
  }

  /** `locations` are the directories that the rescan covers. Without a watcher, it is always due. */
  isDue(locations: Iterable<TaskLocation>): boolean {
    const { root, changedPaths, invalidationCount } = this.#queue;
    const last = this.#last;
    if (!changedPaths || last?.invalidationCount !== invalidationCount) return true;
    const now = performance.now();
    const value = [...locations].map(({ directory }) => lstatIfExists(`${root}/${directory}`)?.ctimeMs).join();
    if (value !== this.#signature.value) this.#signature = { value, seenAt: now };
    const isUnchanged = last.startedAt > this.#signature.seenAt + CTIME_RESOLUTION_MS;
    const { factor, maxMs } = INTERVALS[isUnchanged ? 'unchanged' : 'changed'];
    return now - last.startedAt - last.durationMs > Math.min(last.durationMs * factor, maxMs);
  }

  /** Runs a rescan, whose duration sets the time of the next. */
  runRescan<T>(rescan: () => T): T {
    const [{ invalidationCount }, startedAt] = [this.#queue, performance.now()];
    const result = rescan();
    this.#last = { invalidationCount, startedAt, durationMs: performance.now() - startedAt };
    return result;
  }
}
