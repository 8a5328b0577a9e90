/* As a shell's `wait` does, `wait --all` reports each failure that no `wait` has reported yet. */
import type { QueueContext } from '../queue/context.ts';
import { listTaskIds } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { appendNote } from '../queue/store.ts';
import { ignoreSystemError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import { getTaskPath, getTerminalLocation } from '../task/location.ts';
import { listSkippedSteps } from '../task/replay.ts';
import type { Task } from '../task/task.ts';

const FILE_NAME = '.waited.json';
/** Covers a file that is renamed while its directory is being listed, and the coarse clock of file times. */
const CHECK_OVERLAP_MS = 2000;

/** Lists the failed tasks, and those that skipped steps, which no `wait` has reported. */
export function listUnreportedFailures(queue: QueueContext): Task[] {
  const { root } = queue;
  const [done, failed] = [getTerminalLocation('done'), getTerminalLocation('failed')];
  // done/ can be large, so only the files that changed since the last clean check are read.
  const { checkedAt } = readJsonFile<{ checkedAt: number }>(`${root}/active/${FILE_NAME}`);
  const startedAt = Date.now();
  const since = typeof checkedAt === 'number' && checkedAt <= startedAt ? checkedAt - CHECK_OVERLAP_MS : 0;
  const changedIds =
    (lstatIfExists(`${root}/done`)?.ctimeMs ?? 0) < since
      ? []
      : listTaskIds(root, done).filter((id) => (lstatIfExists(getTaskPath(root, done, id))?.ctimeMs ?? 0) >= since);
  const skipped = changedIds.flatMap((id) => {
    const task = readTask(queue, done, id, 'abridged');
    // A file without a trail that was never renamed was written in done/, and is no skipped task.
    const wasQueued = task && (task.trail.length > 0 || task.stat.ctimeMs > task.stat.mtimeMs);
    return task && wasQueued && listSkippedSteps(task).length > 0 && !wasReported(task) ? task : [];
  });
  if (skipped.length === 0 && changedIds.length > 0)
    ignoreSystemError(() => writeJsonFile(root, 'active', FILE_NAME, { checkedAt: startedAt }));
  const failures = listTaskIds(root, failed).flatMap((id) => readTask(queue, failed, id, 'abridged') ?? []);
  return [...failures.filter((task) => !wasReported(task)), ...skipped];
}

export function markReported(task: Task): void {
  if (!wasReported(task) && (task.trail.length > 0 || !task.parseError))
    ignoreSystemError(() => appendNote(task, { kind: 'waited' }));
}

function wasReported({ trail }: Task): boolean {
  return trail.findLast(({ event, kind }) => event !== 'note' || kind === 'waited')?.kind === 'waited';
}
