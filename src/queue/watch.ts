import { basename } from 'node:path';
import { getBackoffMs } from '../system/polling.ts';
import { parseTaskId } from '../task/id.ts';
import { invalidateCaches, markChanged, type QueueContext } from './context.ts';
import { DirectoryWatcher } from './directory-watcher.ts';
import { Throttle } from './throttle.ts';

const MIN_POLL_INTERVAL_MS = 20;
/** Short enough for a crash to be reported within three seconds. */
const MAX_POLL_INTERVAL_MS = 1500;
/** The dot-files that affect dispatching: agents' records, and editors' swap and lock files. */
const RELEVANT_DOT_FILE = /^\.(turn|paused|agent)\.json$|\.sw.$|^\.#/;

export interface WatchContext {
  /** The ids whose files changed since the last iteration, as far as the watcher saw. */
  changedIds: Set<string>;
  /** Counts the changes seen so far, including those during the current iteration. */
  getChangeCount: () => number;
  requestIteration: () => void;
  /** For a user's action: the next iteration is not delayed to save CPU time. */
  requestUrgentIteration: () => void;
}

/**
 * Runs `iterate` at once, after each change in queue/ or active/, and on a timer that backs off while nothing changes.
 * Iterations never overlap. The loop ends when `iterate` returns true or `signal` aborts. done/ is not watched, since
 * that costs time and memory for each file in it. A burst of changes is handled in batches. With `isWorker` the iteration is
 * the work itself: it gets no `changedIds`, and so is never delayed.
 * Returns the ids that changed after the last iteration began.
 */
export async function runWatchLoop(
  queue: QueueContext,
  signal: AbortSignal | undefined,
  iterate: (context: WatchContext) => Promise<boolean | undefined>,
  { isWorker = false } = {},
): Promise<Set<string>> {
  let changedIds = new Set<string>();
  let changeCount = 0;
  let idleCount = 0;
  let wakeUp = Promise.withResolvers<void>();
  const requestIteration = (): void => {
    changeCount += 1;
    idleCount = 0;
    wakeUp.resolve();
  };
  let urgentWakeUp = Promise.withResolvers<void>();
  const requestUrgentIteration = (): void => {
    urgentWakeUp.resolve();
    requestIteration();
  };
  const onChange = (path: string): void => {
    const name = basename(path);
    markChanged(queue, path);
    if (name[0] === '.' && !RELEVANT_DOT_FILE.test(name)) return;
    const id = parseTaskId(name);
    if (id && !isWorker) changedIds.add(id);
    requestIteration();
  };
  const handleNewQueueWatch = (): void => {
    invalidateCaches(queue);
    requestIteration();
  };
  await using queueWatcher = new DirectoryWatcher(`${queue.root}/queue`, { onChange, onNewWatch: handleNewQueueWatch });
  await using activeWatcher = new DirectoryWatcher(`${queue.root}/active`, { onChange, onNewWatch: requestIteration });
  const throttle = new Throttle();
  signal?.addEventListener('abort', requestUrgentIteration);
  queue.changedPaths = new Set();
  invalidateCaches(queue);
  try {
    while (!signal?.aborted) {
      await queueWatcher.start();
      // A task causes about ten events in active/. A throttled loop runs at intervals anyway, and each scan reads all of it.
      await (throttle.isThrottling ? activeWatcher.stop() : activeWatcher.start());
      const context = { changedIds, requestIteration, requestUrgentIteration, getChangeCount: () => changeCount };
      changedIds = new Set();
      [wakeUp, urgentWakeUp] = [Promise.withResolvers(), Promise.withResolvers()];
      const startUsage = process.cpuUsage();
      if (await iterate(context)) break;
      const { user, system } = process.cpuUsage(startUsage);
      throttle.recordIteration(context.changedIds, (user + system) / 1000, performance.now());
      await waitWithTimeout(wakeUp, getBackoffMs(idleCount++, MIN_POLL_INTERVAL_MS, MAX_POLL_INTERVAL_MS));
      const delayMs = throttle.getDelayMs(performance.now());
      if (delayMs > 0) await waitWithTimeout(urgentWakeUp, delayMs);
      // One turn of the event loop lets a burst of changes cause a single iteration.
      await new Promise(setImmediate);
    }
    return changedIds;
  } finally {
    queue.changedPaths = undefined;
    signal?.removeEventListener('abort', requestUrgentIteration);
  }
}

async function waitWithTimeout({ promise, resolve }: PromiseWithResolvers<void>, timeoutMs: number): Promise<void> {
  using _timer = setTimeout(resolve, timeoutMs);
  await promise;
}
