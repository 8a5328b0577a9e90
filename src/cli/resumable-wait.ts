/* `wait` across drops of an sshfs mount. */

import type { QueueContext } from '../queue/context.ts';
import type { TaskInfo } from '../status/task-list.ts';
import { type Waited, type WaitOptions, waitForTasks } from '../status/wait.ts';
import { isDisconnection, type RetryOptions, retryAfterDisconnection } from '../system/disconnection.ts';
import { assertMounted } from '../system/sshfs.ts';

/** As `waitForTasks`, which it starts again after each drop. */
export async function waitAcrossDisconnections(
  queue: QueueContext,
  names: string[] | 'all',
  options: WaitOptions & RetryOptions,
): Promise<Waited> {
  const { signal } = options;
  const earlierIds = new Set<string>();
  let lastTasks: TaskInfo[] = [];
  const onProgress = (tasks: TaskInfo[]): void => {
    // Without the mount, the scan has found no task at all.
    assertMounted(queue.root);
    lastTasks = tasks;
    options.onProgress?.(tasks);
  };
  try {
    return await retryAfterDisconnection(queue.root, options, async () => {
      for (const { id } of lastTasks) earlierIds.add(id);
      const waited = await waitForTasks(queue, names, { signal, onProgress });
      if (names !== 'all' || earlierIds.size === 0 || waited.aborted || waited.missing.length > 0) return waited;
      // A new `all` does not cover the tasks that ended before it began.
      return waitForTasks(queue, [...earlierIds, ...waited.tasks.map(({ id }) => id)], { signal, onProgress });
    });
  } catch (error) {
    if (!signal?.aborted || !isDisconnection(queue.root, error)) throw error;
    return { ok: false, aborted: true, tasks: lastTasks, missing: [] };
  }
}
