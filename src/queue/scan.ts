/* Reads queue/ and active/ into a snapshot. It changes nothing; `reconcile.ts` does. */

import { STATE_DIRECTORIES } from '../config/root.ts';
import { lstatIfExists } from '../system/files.ts';
import { PRIORITIES } from '../task/front-matter.ts';
import { getIdSpellings } from '../task/id.ts';
import { TERMINAL_LOCATIONS } from '../task/location.ts';
import type { TeamRoute } from '../task/route.ts';
import type { Task } from '../task/task.ts';
import { type Backlog, getBacklog, type QueuedFile } from './backlog.ts';
import { defineCache, invalidateCaches, markChanged, type QueueContext } from './context.ts';
import { resolveDependencies } from './dependencies.ts';
import { findTaskLocations } from './find.ts';
import { classifyOtherFiles, listEntries, type OtherEntry, type OtherFiles } from './listing.ts';
import { hasSameInode, readTask } from './read.ts';
import { type AgentRouting, readRegistration } from './routing.ts';

export interface QueueSnapshot extends OtherFiles {
  /** The unfinished tasks by priority. Queued ones are then in order of arrival, which is the order of claiming. */
  readonly tasks: readonly Task[];
  /** An id has several tasks until `scanAndReconcile` has renamed the newer ones. */
  readonly tasksById: ReadonlyMap<string, readonly Task[]>;
  /** The finished tasks that unfinished ones wait for, by id. Their texts are abridged. */
  readonly finishedDependencies: ReadonlyMap<string, Task>;
  /** By an alias in `after` that matches several tasks, their ids. */
  readonly ambiguousDependencies: ReadonlyMap<string, readonly string[]>;
  /** The team's agents, and those that were adopted, added or started with `work`. */
  readonly agents: readonly AgentRouting[];
  /** By task path, an agent that lost the task and may still write to its worktree. See `addWorktreeBlockers`. */
  readonly previousHolders: ReadonlyMap<string, string>;
  /** The tasks that wait for the dispatcher to run `setup` in their worktrees. See `addWorktreeBlockers`. */
  readonly unpreparedPaths: ReadonlySet<string>;
  readonly teamRoute: TeamRoute;
}

/** What a scan knows before it reads any queued file. */
export interface ScanState {
  backlog: Backlog;
  /** The active and blocked tasks. */
  heldTasks: readonly Task[];
  agents: readonly AgentRouting[];
  isUnfinished: (id: string) => boolean;
}

/** Chooses the queued files that a snapshot includes. `scopes.ts` has those that choose less than all. */
export type ScanScope = (state: ScanState) => readonly QueuedFile[];

const includeAll: ScanScope = ({ backlog }) => backlog.listInOrder('task');
const getPreviousScan = defineCache(() => ({ heldIds: new Set<string>() }));

export function scanQueue(queue: QueueContext, scope = includeAll): QueueSnapshot {
  try {
    return createSnapshot(queue, scope);
  } catch (error) {
    // A cache may be half updated, as after a dropped mount.
    invalidateCaches(queue);
    throw error;
  }
}

function createSnapshot(queue: QueueContext, scope: ScanScope): QueueSnapshot {
  const backlog = getBacklog(queue);
  // In the order that tasks move, so that one in flight is seen twice rather than missed.
  backlog.refresh();
  const { taskEntries, otherEntries } = listEntries(queue.root, 'active');
  const heldTasks = taskEntries.flatMap(({ location, id }) => readTask(queue, location, id) ?? []);
  heldTasks.sort((a, b) => a.stat.ctimeMs - b.stat.ctimeMs);
  const heldIds = new Set(heldTasks.map(({ id }) => id));
  refreshIfTaskReturned(queue, heldIds);
  // Without its event, a claimed task would stay in the backlog, and seem queued again once it has finished.
  for (const id of heldIds) for (const { path } of backlog.findFiles(id)) markChanged(queue, path);

  const isUnfinishedSpelling = (id: string): boolean => heldIds.has(id) || backlog.findFiles(id).length > 0;
  const isUnfinished = (id: string): boolean => getIdSpellings(id).some(isUnfinishedSpelling);
  const state = { backlog, heldTasks, agents: listAgents(queue, otherEntries), isUnfinished };
  const readTasks = (each: ScanScope): Task[] => backlog.getTasks(each(state)).concat(heldTasks);
  const { tasks, ...dependencies } = resolveDependencies(queue, sortByPriority(readTasks(scope)), {
    isUnfinished,
    listUnfinishedTasks: () => readTasks(includeAll),
  });
  const otherFiles = classifyOtherFiles([...backlog.listOtherEntries(), ...otherEntries]);
  const deletedDirectories = STATE_DIRECTORIES.map((name) => `${queue.root}/${name}`)
    .filter((path) => !lstatIfExists(path))
    .map((path) => ({ path, cause: 'this directory was deleted, with any tasks in it; run: tmuxq init' }));
  return {
    ...groupById(tasks),
    ...dependencies,
    ...otherFiles,
    ignoredFiles: [...otherFiles.ignoredFiles, ...deletedDirectories],
    agents: state.agents,
    previousHolders: new Map(),
    unpreparedPaths: new Set(),
    teamRoute: queue.routing,
  };
}

export function findUnfinishedTask({ tasksById }: Pick<QueueSnapshot, 'tasksById'>, id: string): Task | undefined {
  return (tasksById.get(id) ??
    getIdSpellings(id)
      .map((each) => tasksById.get(each))
      .find(Boolean))?.[0];
}

/** A task that has left active/ can be in queue/ before the watcher says so, and must not seem to be missing. */
function refreshIfTaskReturned(queue: QueueContext, heldIds: Set<string>): void {
  const [backlog, previousScan] = [getBacklog(queue), getPreviousScan(queue)];
  const isUnaccounted = (id: string): boolean =>
    backlog.findFiles(id).length === 0 && findTaskLocations(queue.root, id, TERMINAL_LOCATIONS).length === 0;
  if (previousScan.heldIds.difference(heldIds).values().some(isUnaccounted)) {
    invalidateCaches(queue);
    backlog.refresh();
  }
  previousScan.heldIds = heldIds;
}

function listAgents({ root, routing }: QueueContext, entries: OtherEntry[]): AgentRouting[] {
  const registrations = entries.flatMap(({ name, location }) =>
    name === '.agent.json' &&
    location?.state === 'active' &&
    !routing.agents.some((each) => each.name === location.agent)
      ? readRegistration(root, location.agent)
      : [],
  );
  return [...routing.agents, ...registrations.flatMap((each) => (each.isRemoved ? [] : each.routing))];
}

function sortByPriority(tasks: Task[]): Task[] {
  return ([] as Task[]).concat(...PRIORITIES.map((each) => tasks.filter(({ metadata }) => metadata.priority === each)));
}

function groupById(tasks: Task[]): Pick<QueueSnapshot, 'tasks' | 'tasksById'> {
  const tasksById = Map.groupBy(tasks, ({ id }) => id);
  if (tasksById.size === tasks.length) return { tasks, tasksById };
  for (const [id, group] of tasksById) if (group.length > 1) tasksById.set(id, dropMovedFiles(group));
  return { tasks: tasks.filter((task) => tasksById.get(task.id)?.includes(task)), tasksById };
}

/** Of tasks with one id, keeps those that are distinct files. One that moved during the scan was read twice. */
function dropMovedFiles(tasks: Task[]): Task[] {
  const present = tasks.filter(hasSameInode);
  const distinct = present.filter(
    (task, index) =>
      task.stat.nlink > 1 || index === present.findLastIndex((other) => other.stat.ino === task.stat.ino),
  );
  return distinct.length > 0 ? distinct : tasks.slice(-1);
}
