/*
 * The only code that changes a published task: it appends entries, and renames.
 *
 * A transition appends and flushes its entry first, so that a crash loses no result, then renames, then flushes both
 * directories. A claim renames first, since the rename picks the winner. It is not flushed: if a power cut undoes it,
 * the task is queued again.
 */

import {
  chmodSync,
  closeSync,
  constants,
  fdatasyncSync,
  fstatSync,
  ftruncateSync,
  openSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { createSplitRootError } from '../config/root.ts';
import { hasErrorCode, ignoreNotFound, TmuxqError } from '../system/errors.ts';
import { ensureDirectory, flushPath, lstatIfExists } from '../system/files.ts';
import { addRandomSuffix } from '../task/id.ts';
import { MAX_TASK_BYTES, TOO_LARGE_MESSAGE } from '../task/limits.ts';
import { getTaskPath, isTerminalState, type TaskLocation, TERMINAL_LOCATIONS } from '../task/location.ts';
import { isEndUnrecorded } from '../task/replay.ts';
import type { Task } from '../task/task.ts';
import type { TaskFile } from '../task/task-file.ts';
import { FORMAT_VERSION, formatEntry, type TrailEntry, type TrailEntryInput } from '../task/trail.ts';
import { planTransition, type TaskAction } from '../task/transitions.ts';
import { markChanged, type QueueContext } from './context.ts';
import { containsTask, findFinishedTask, findTaskLocations, isOrphanedWrite } from './find.ts';
import { hasSameInode, readTask } from './read.ts';
import { backdateMtime } from './write-detection.ts';

/** Entries that no later step relies on, and that can be derived again from the directory. */
const UNFLUSHED_EVENTS: TrailEntry['event'][] = ['added', 'claimed', 'ended'];
/** An append up to this size is accepted past the size limit, so that a full task can still be moved. */
const SMALL_APPEND_BYTES = 4096;

/** Applies `action`, and returns the task's new location. Returns undefined if the file had been moved away. */
export function transitionTask(
  queue: QueueContext,
  task: Task,
  action: TaskAction,
  newId = task.id,
): TaskLocation | undefined {
  const transition = planTransition(task, action);
  if (!transition) return task.location;
  const { location } = transition;
  // An unreadable file may be UTF-16 or too large, and an entry would damage it further.
  if (task.parseError && task.trail.length === 0 && !action.text)
    return renameAndFlush(queue, task, location, newId) ? location : undefined;
  const time = Date.now();
  ensureDirectory(queue.root, location.directory);
  if (!appendEntries(task, { ...transition.entry, time })) return undefined;
  try {
    return finalizeTransition(queue, task, location, time, newId) ? location : undefined;
  } catch (error) {
    // A sandbox mounts each state directory separately. The hook or the dispatcher, outside it, commits the rename.
    const canDefer = process.env.TMUXQ_SPLIT_MOUNTS && task.claim && task.claim.agent === action.agent;
    if (!canDefer || !hasErrorCode((error as Error).cause, 'EXDEV')) throw error;
    return appendEntries(task, { event: 'note', kind: 'deferred' }) ? location : undefined;
  }
}

/** Does the rename of a transition whose entry, dated `time`, is already written. */
export function finalizeTransition(
  queue: QueueContext,
  task: Task,
  location: TaskLocation,
  time: number,
  newId = task.id,
): boolean {
  if (!renameAndFlush(queue, task, location, newId)) return false;
  if (!isTerminalState(location.state)) return true;
  try {
    // This entry is the evidence by which a task that is moved back starts over.
    writeEntries({ ...task, path: getTaskPath(queue.root, location, newId) }, [
      { event: 'ended', into: location.directory, time },
    ]);
  } catch (error) {
    if (!hasErrorCode(error, 'ENOSPC', 'EDQUOT', 'EFBIG')) throw error;
  }
  return true;
}

/** Renames a task, after moving aside any other file that the rename would replace. False if it had been moved away. */
export function renameTask(queue: QueueContext, task: TaskFile, location: TaskLocation, newId = task.id): boolean {
  const target = getTaskPath(queue.root, location, newId);
  ensureDirectory(queue.root, location.directory);
  if (target === task.path) return true;
  if (!hasSameInode(task)) return false;
  if (isTerminalState(location.state)) renameFinishedDuplicates(queue, newId, task);
  if (lstatIfExists(target)) {
    // The target may be this very task, which another process has just moved there.
    if (!hasSameInode(task)) return false;
    const other = readTask(queue, location, newId);
    const otherTarget =
      other && isOrphanedWrite(queue, other, [task])
        ? generateOrphanedTextPath(queue, location.directory, newId)
        : getTaskPath(queue.root, location, generateUniqueId(queue, newId));
    ignoreNotFound(() => renameSync(target, otherTarget));
  }
  markChanged(queue, task.path);
  markChanged(queue, target);
  try {
    renameSync(task.path, target);
    return true;
  } catch (error) {
    if (hasErrorCode(error, 'EXDEV')) throw createSplitRootError(queue.root, error);
    if (hasErrorCode(error, 'ENOENT')) return false;
    throw error;
  }
}

/** Frees `id` in done/, so that even a plain `mv` there replaces nothing. Returns the new ids. */
export function renameFinishedDuplicates(queue: QueueContext, id: string, except: TaskFile): string[] {
  return TERMINAL_LOCATIONS.flatMap((location) => {
    const finished = containsTask(queue.root, location, id) && readTask(queue, location, id);
    // On sshfs a file gets a new inode number when another host moves it, so `finished` may be `except` once that has left.
    if (!finished || finished.stat.ino === except.stat.ino || !hasSameInode(except)) return [];
    if (!finished.parseError)
      appendNote(finished, { kind: 'renamed', text: `Was ${id}, until a new task took that id.` });
    const newId = generateUniqueId(queue, id);
    return renameTask(queue, finished, location, newId) ? newId : [];
  });
}

export function generateUniqueId(queue: QueueContext, stem: string): string {
  const id = addRandomSuffix(stem);
  return findTaskLocations(queue.root, id).length > 0 || findFinishedTask(queue, id)
    ? generateUniqueId(queue, stem)
    : id;
}

export function generateOrphanedTextPath(queue: QueueContext, directory: string, id: string): string {
  const path = `${queue.root}/${directory}/${addRandomSuffix(id).replace(/-(\w*)$/, '.late-$1')}.txt`;
  return lstatIfExists(path) ? generateOrphanedTextPath(queue, directory, id) : path;
}

export function appendNote(task: Task, fields: Omit<TrailEntryInput, 'event'>): boolean {
  return appendEntries(task, ...createEndedEntry(task), { event: 'note', ...fields });
}

/** Records when a plain `mv` ended `task`, so that a later change of its ctime is not taken for a new end. */
export function recordFinishTime(task: Task): void {
  if (!task.parseError && isEndUnrecorded(task)) appendEntries(task, ...createEndedEntry(task));
}

/** Appends all of `entries` or none, after an `added` entry if there is no trail. False if the file has been moved. */
export function appendEntries(file: TaskFile, ...entries: TrailEntryInput[]): boolean {
  // A finished file without a trail may be from format 1.
  const format = isTerminalState(file.location.state) ? undefined : FORMAT_VERSION;
  const added = { event: 'added', time: Math.floor(file.stat.mtimeMs), as: file.location.address, format } as const;
  return writeEntries(file, file.trail.length > 0 ? entries : [added, ...entries]);
}

function createEndedEntry(task: Task): TrailEntryInput[] {
  return isEndUnrecorded(task) ? [{ event: 'ended', into: task.location.directory, time: task.endedAt }] : [];
}

function renameAndFlush(queue: QueueContext, task: TaskFile, location: TaskLocation, newId: string): boolean {
  if (!renameTask(queue, task, location, newId)) return false;
  for (const directory of new Set([location.directory, task.location.directory]))
    flushPath(`${queue.root}/${directory}`);
  return true;
}

function writeEntries(file: TaskFile, entries: TrailEntryInput[]): boolean {
  const descriptor = ignoreNotFound(() => openForAppending(file));
  if (descriptor === undefined) return false;
  try {
    // sshfs resolves `fstat` and `futimes` by path, so they fail once another host has moved the file.
    const stat = ignoreNotFound(() => fstatSync(descriptor));
    if (stat?.ino !== file.stat.ino) return false;
    const { size } = stat;
    const [id, previousId] = [file.id.normalize(), file.trail.at(-1)?.id];
    const idFields = { id, was: previousId === id ? undefined : previousId };
    const bytes = Buffer.from(entries.map((entry) => formatEntry({ ...entry, ...idFields })).join(''));
    if (size <= MAX_TASK_BYTES && size + bytes.length > MAX_TASK_BYTES && bytes.length > SMALL_APPEND_BYTES)
      throw new TmuxqError('too-large', `that would make ${file.path} ${TOO_LARGE_MESSAGE}`);
    try {
      writeFileSync(descriptor, bytes);
      if (entries.some(({ event }) => !UNFLUSHED_EVENTS.includes(event))) fdatasyncSync(descriptor);
    } catch (error) {
      // A larger file has another writer's entry, which must stay.
      if (fstatSync(descriptor).size <= size + bytes.length) ftruncateSync(descriptor, size);
      throw error;
    }
    if (file.stat.uid === process.getuid?.()) ignoreNotFound(() => backdateMtime(descriptor));
    return true;
  } finally {
    closeSync(descriptor);
  }
}

/** Without O_CREAT, so that a task which has been moved is never created again at its old path. */
function openForAppending({ path, stat }: TaskFile): number {
  // A copy of a read-only file is read-only too.
  if (!(stat.mode & 0o200) && stat.uid === process.getuid?.()) chmodSync(path, stat.mode | 0o200);
  return openSync(path, constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW | constants.O_NONBLOCK);
}
