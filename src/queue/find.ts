/* Finds a task by id, prefix or path, without scanning the queue. */

import { readdirSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, relative, resolve } from 'node:path';
import { ignoreNotFound, TmuxqError } from '../system/errors.ts';
import { isRealDirectory, lstatIfExists } from '../system/files.ts';
import { getIdSpellings, isTaskFileName, parseTaskId } from '../task/id.ts';
import {
  getQueuedLocation,
  getTaskPath,
  parseLocation,
  type TaskLocation,
  TERMINAL_LOCATIONS,
} from '../task/location.ts';
import type { Task } from '../task/task.ts';
import type { TaskFile } from '../task/task-file.ts';
import type { QueueContext } from './context.ts';
import { type ReadMode, readTask } from './read.ts';

const MAX_LISTING_ATTEMPTS = 20;
const MAX_NAMED_MATCHES = 5;
/** How far a file's birth time can lag the clock that dates trail entries. */
const BIRTH_TIME_TOLERANCE_MS = 10;

/** Returns the task that `name` identifies: an id, a unique prefix of one, or a path. */
export function findTask(queue: QueueContext, name: string, mode?: ReadMode): Task {
  const isPath = name.includes('/');
  const taskAtPath = isPath ? readTaskAtPath(queue, name, mode) : undefined;
  if (taskAtPath) return taskAtPath;
  const id = isPath || name.endsWith('.md') ? basename(name, '.md') : name;
  let previousListing: string | undefined;
  for (let attempt = 0; id && attempt < MAX_LISTING_ATTEMPTS; attempt++) {
    const exact = findTaskById(queue, name, mode) ?? findTaskById(queue, id, mode);
    if (exact) return exact;
    const listing = [...listUnfinishedLocations(queue.root), ...TERMINAL_LOCATIONS]
      .flatMap((location) => listTaskIds(queue.root, location))
      .filter((each) => each.normalize().startsWith(id.normalize()));
    const matches = [...new Set(listing)].filter((each) => !isPath || each === id);
    // Files move during a listing, so only two identical listings are conclusive.
    const isStable = previousListing === listing.join('/');
    previousListing = listing.join('/');
    if (!isStable || matches.includes(id)) continue;
    if (matches.length === 0) break;
    if (matches.length > 1) {
      const examples =
        matches.slice(0, MAX_NAMED_MATCHES).join(', ') + (matches.length > MAX_NAMED_MATCHES ? ', …' : '');
      throw new TmuxqError(
        'ambiguous-id',
        `"${name}" matches ${matches.length} tasks (${examples})`,
        'give more of the id',
      );
    }
    const task = findTaskById(queue, matches[0] ?? id, mode);
    if (task) return task;
  }
  throw new TmuxqError('task-not-found', `no task "${name}"`, 'list them with: tmuxq ls');
}

/** Among files with the same id, prefers an unfinished task, and then the order of `compareIdPrecedence`. */
export function findTaskById(queue: QueueContext, id: string, mode?: ReadMode): Task | undefined {
  if (!canBeId(id)) return undefined;
  const candidates = findTaskLocations(queue.root, id).flatMap((location) => readTask(queue, location, id, mode) ?? []);
  return (
    candidates.filter((task) => !isOrphanedWrite(queue, task, candidates)).sort(compareIdPrecedence)[0] ??
    findFinishedTask(queue, id, mode)
  );
}

export function findFinishedTask(queue: QueueContext, id: string, mode?: ReadMode): Task | undefined {
  if (!canBeId(id)) return undefined;
  const spellings = getIdSpellings(id);
  const candidates = TERMINAL_LOCATIONS.flatMap((location) =>
    spellings.flatMap(
      (each) => (containsTask(queue.root, location, each) && readTask(queue, location, each, mode)) || [],
    ),
  );
  // An orphaned write that was moved into done/ has no trail, and must not hide the task that failed.
  const getRank = (task: Task): number => (task.trail.length > 0 ? (task.endedAt ?? 0) : 0);
  return candidates.sort((a, b) => getRank(b) - getRank(a))[0];
}

function canBeId(name: string): boolean {
  return !/[/\0]/.test(name) && isTaskFileName(`${name}.md`);
}

/** Orders tasks with the same id: one that has been claimed, then one in an agent's directory, then the older. */
export function compareIdPrecedence(a: Task, b: Task): number {
  const getRank = (task: Task): number => (task.lastHolder ? 0 : task.location.state === 'queued' ? 2 : 1);
  const getTime = ({ stat, lastHolder }: Task): number => (lastHolder ? stat.birthtimeMs : stat.ctimeMs);
  return getRank(a) - getRank(b) || getTime(a) - getTime(b) || (a.path < b.path ? -1 : 1);
}

/** An orphaned write is a file that a former holder's `>>` or editor created after the task had left its directory. */
export function isOrphanedWrite(queue: QueueContext, file: Task, unfinishedWithSameId: readonly TaskFile[]): boolean {
  const { location, trail, claim, stat } = file;
  if (location.state !== 'active' || !mayBeOrphanedWrite(file)) return false;
  return [...unfinishedWithSameId, findFinishedTask(queue, file.id)].some((other) => {
    if (!other || other.stat.ino === stat.ino) return false;
    if (trail.length === 0)
      return other.trail.some(({ event, agent }) => event === 'claimed' && agent === location.agent);
    return other.stat.birthtimeMs < stat.birthtimeMs && other.trail.some(({ time }) => time === claim?.time);
  });
}

/** Returns whether the file has no trail, or was created after the claim that it records. */
export function mayBeOrphanedWrite({ trail, claim, stat }: Task): boolean {
  return trail.length === 0 || (claim !== undefined && stat.birthtimeMs > claim.time - BIRTH_TIME_TOLERANCE_MS);
}

/** Returns those of `locations`, by default all unfinished ones, that contain a file with `id`. */
export function findTaskLocations(root: string, id: string, locations = listUnfinishedLocations(root)): TaskLocation[] {
  return locations.filter((location) => containsTask(root, location, id));
}

export function containsTask(root: string, location: TaskLocation, id: string): boolean {
  return lstatIfExists(getTaskPath(root, location, id)) !== undefined && isRealDirectory(root, location.directory);
}

export function listTaskIds(root: string, location: TaskLocation): string[] {
  return listTaskFileNames(root, location).map((name) => name.slice(0, -'.md'.length));
}

export function listTaskFileNames(root: string, { directory }: TaskLocation): string[] {
  return isRealDirectory(root, directory) ? listNames(`${root}/${directory}`).filter(isTaskFileName) : [];
}

/** Returns the NFC form of every id. Unfinished ones are listed twice, since a task that moves can be missed once. */
export function listAllTaskIds(root: string): Set<string> {
  const listIds = (locations: TaskLocation[]): string[] => locations.flatMap((location) => listTaskIds(root, location));
  const ids = [
    listIds(listUnfinishedLocations(root)),
    listIds(TERMINAL_LOCATIONS),
    listIds(listUnfinishedLocations(root)),
  ];
  return new Set(ids.flat().map((id) => id.normalize()));
}

/** Lists the active and the blocked location of each agent. */
export function listHeldLocations(root: string): TaskLocation[] {
  return listSubdirectories(root, 'active').flatMap((directory) =>
    [directory, `${directory}/blocked`].flatMap((each) => parseLocation(each) ?? []),
  );
}

export function listUnfinishedLocations(root: string): TaskLocation[] {
  const addressed = listSubdirectories(root, 'queue').flatMap((directory) => parseLocation(directory) ?? []);
  return [getQueuedLocation(), ...addressed, ...listHeldLocations(root)];
}

/** Goes by the names alone, which is faster than reading entry types. `containsTask` verifies each directory. */
function listSubdirectories(root: string, directory: string): string[] {
  return listNames(`${root}/${directory}`)
    .filter((name) => !name.endsWith('.md'))
    .map((name) => `${directory}/${name}`);
}

function listNames(path: string): string[] {
  return ignoreNotFound(() => readdirSync(path)) ?? [];
}

function readTaskAtPath(queue: QueueContext, path: string, mode?: ReadMode): Task | undefined {
  const id = parseTaskId(basename(path));
  // The working directory may have been deleted, as a finished task's worktree is.
  for (const base of isAbsolute(path) ? [queue.root] : [process.cwd(), queue.root]) {
    const directory = ignoreNotFound(() => realpathSync.native(dirname(resolve(base, path))));
    const location = directory && parseLocation(relative(queue.root, directory));
    const task = location && id && readTask(queue, location, id, mode);
    // Only a search by id can recognize an orphaned write.
    if (task && (task.location.state !== 'active' || !mayBeOrphanedWrite(task))) return task;
  }
  return undefined;
}

/** Returns the file of `task` as it is now, wherever it has been moved. Another task with its id does not count. */
export function followTask(queue: QueueContext, task: Task): Task | undefined {
  const isSameFile = (other?: Task): boolean => other?.stat.ino === task.stat.ino;
  const unmoved = readTask(queue, task.location, task.id);
  return isSameFile(unmoved)
    ? unmoved
    : [findTaskById(queue, task.id), findFinishedTask(queue, task.id)].find(isSameFile);
}
