/* Finds the tasks that others wait for: by id, else by an alias. */

import { getDependencyIds, type Task } from '../task/task.ts';
import { findTasksByAlias } from './aliases.ts';
import { getBacklog } from './backlog.ts';
import { defineCache, invalidateCaches, type QueueContext } from './context.ts';
import { findTaskLocations } from './find.ts';
import { FinishedTaskCache } from './finished-cache.ts';
import { hasSameInode, readTask } from './read.ts';

export interface Dependencies {
  /** The given tasks, with task ids in place of the aliases in `after`. */
  tasks: Task[];
  finishedDependencies: Map<string, Task>;
  ambiguousDependencies: Map<string, string[]>;
}

/** Both cover the whole queue, also the tasks that a partial scan leaves out. */
interface UnfinishedTasks {
  isUnfinished: (id: string) => boolean;
  listUnfinishedTasks: () => Task[];
}

export const getDependencyCache: (queue: QueueContext) => FinishedTaskCache = defineCache(
  (queue) => new FinishedTaskCache(queue),
);

/** Aliases are looked up only for a name that is no task's id. */
export function resolveDependencies(
  queue: QueueContext,
  tasks: Task[],
  { isUnfinished, listUnfinishedTasks }: UnfinishedTasks,
): Dependencies {
  const cache = getDependencyCache(queue);
  cache.refresh(({ id }) => isUnfinished(id));
  const finishedDependencies = new Map<string, Task>();
  const ambiguousDependencies = new Map<string, string[]>();
  const loadDependency = (id: string): boolean => {
    if (isUnfinished(id)) return true;
    const task = cache.findTask(id);
    if (task) finishedDependencies.set(id, task);
    return task !== undefined;
  };
  const names = new Set<string>();
  for (const task of tasks) for (const name of listNamesToResolve(task)) names.add(name);
  const aliases = [...names].filter((name) => !loadDependency(name));
  const idsByAlias = new Map<string, string>();
  for (const [alias, ids] of aliases.length > 0 ? findTasksByAlias(queue, listUnfinishedTasks(), aliases) : []) {
    if (ids.length > 1) ambiguousDependencies.set(alias, ids);
    else if (ids[0] !== undefined && loadDependency(ids[0])) idsByAlias.set(alias, ids[0]);
  }
  const resolvedTasks = idsByAlias.size > 0 ? tasks.map((task) => replaceAliases(task, idsByAlias)) : tasks;
  return { tasks: resolvedTasks, finishedDependencies, ambiguousDependencies };
}

/** Checks without the caches that each finished dependency of `task` is unmoved, and that no queued task has taken its id. */
export function confirmDependencies(
  queue: QueueContext,
  { finishedDependencies }: { finishedDependencies: ReadonlyMap<string, Task> },
  task: Task,
): boolean {
  const locations = getBacklog(queue).listLocations();
  const isQueued = (id: string): boolean =>
    findTaskLocations(queue.root, id, locations).some((location) => readTask(queue, location, id));
  const isCurrent = getDependencyIds(task)
    .flatMap((id) => finishedDependencies.get(id) ?? [])
    .every((each) => hasSameInode(each) && !isQueued(each.id));
  if (!isCurrent) invalidateCaches(queue);
  return isCurrent;
}

/** A task that was moved or answered into active/ has had no claim to record its aliases. */
function listNamesToResolve(task: Task): string[] {
  return task.location.state === 'active' && task.claim?.event !== 'claimed'
    ? task.metadata.after
    : getDependencyIds(task);
}

function replaceAliases(task: Task, idsByAlias: Map<string, string>): Task {
  const { after } = task.metadata;
  const unrecordedAliases = new Map<string, string>();
  for (const name of after) if (idsByAlias.has(name)) unrecordedAliases.set(name, idsByAlias.get(name) ?? name);
  if (unrecordedAliases.size === 0) return task;
  const ids = [...new Set(after.map((name) => idsByAlias.get(name) ?? name))];
  return { ...task, unrecordedAliases, metadata: { ...task.metadata, after: ids } };
}
