import { getErrorMessage } from '../system/errors.ts';
import { isStatUnchanged, lstatIfExists } from '../system/files.ts';
import { parseLocation } from '../task/location.ts';
import { getClosedState, getDependencyIds, type Task } from '../task/task.ts';
import { getBacklog } from './backlog.ts';
import { moveClosedTask } from './closed-tasks.ts';
import { invalidateCaches, type Logger, type QueueContext } from './context.ts';
import { confirmDependencies } from './dependencies.ts';
import { resolveIdCollision } from './duplicates.ts';
import type { IgnoredFile } from './listing.ts';
import { type QueueSnapshot, type ScanScope, scanQueue } from './scan.ts';
import { appendNote, finalizeTransition, transitionTask } from './store.ts';

/** Scans the queue, resolves id collisions, moves closed tasks, commits deferred transitions and unblocks tasks. Every claimer starts here. */
export async function scanAndReconcile(queue: QueueContext, log?: Logger, scope?: ScanScope): Promise<QueueSnapshot> {
  const snapshot = scanQueue(queue, scope);
  const failures: IgnoredFile[] = [];
  let hasChanged = false;
  for (const task of snapshot.tasks) {
    const hasUniqueId = snapshot.tasksById.get(task.id)?.length === 1;
    if (task.location.state === 'queued' && hasUniqueId && !getClosedState(task)) continue;
    try {
      const change =
        (await resolveIdCollision(queue, snapshot, task)) ??
        (hasUniqueId && !snapshot.editedPaths.has(task.path) ? await moveClosedTask(queue, task) : undefined) ??
        finalizeDeferredTransition(queue, task) ??
        unblockTask(queue, snapshot, task);
      if (change) log?.(`${task.id} ${change}`);
      hasChanged ||= change !== undefined;
    } catch (error) {
      failures.push({ path: task.path, cause: getErrorMessage(error) });
    }
  }
  if (hasChanged) invalidateCaches(queue);
  const current = hasChanged
    ? scanQueue(queue, scope)
    : { ...snapshot, ignoredFiles: [...snapshot.ignoredFiles, ...failures] };
  getBacklog(queue).recordOrder();
  return current;
}

function finalizeDeferredTransition(queue: QueueContext, task: Task): string | undefined {
  const { deferredTransition } = task;
  const location = deferredTransition && parseLocation(deferredTransition.into ?? '');
  if (!location || process.env.TMUXQ_SPLIT_MOUNTS) return undefined;
  return finalizeTransition(queue, task, location, deferredTransition.time)
    ? `moved to ${location.directory}/ for its agent`
    : undefined;
}

/** Returns a blocked task to its holder once every task of its `block --on` has reached a terminal state. */
function unblockTask(queue: QueueContext, snapshot: QueueSnapshot, task: Task): string | undefined {
  if (task.location.state !== 'blocked') return undefined;
  const { agent } = task.location;
  const dependencyIds = getDependencyIds(task);
  const finished = dependencyIds.flatMap((id) => snapshot.finishedDependencies.get(id) ?? []);
  if (dependencyIds.length === 0 || finished.length < dependencyIds.length) return undefined;
  if (!confirmDependencies(queue, snapshot, task)) return undefined;
  // Every claimer sees the same dependency end, and one entry is enough.
  if (!isStatUnchanged(task.stat, lstatIfExists(task.path))) return undefined;
  const lines = finished.map(({ id, location, path }) => `- ${id}: ${location.state}, ${path}`);
  const text = ['The tasks that you waited for have ended. Read them, then go on:', ...lines].join('\n');
  for (const dependency of finished) appendNote(dependency, { kind: 'told', agent });
  return transitionTask(queue, task, { type: 'answer', dependencyIds, text }) && `was unblocked for ${agent}`;
}
