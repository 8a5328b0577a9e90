import { hash } from 'node:crypto';
import { opendirSync, type Stats } from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { QueueContext } from '../queue/context.ts';
import { findFinishedTask } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { CTIME_RESOLUTION_MS } from '../queue/rescan-timer.ts';
import type { QueueSnapshot } from '../queue/scan.ts';
import type { DigestSet } from '../system/digest-set.ts';
import { isRealDirectory, lstatIfExists } from '../system/files.ts';
import { parseTaskId } from '../task/id.ts';
import { getTaskPath, getTerminalLocation, TERMINAL_STATES } from '../task/location.ts';
import type { Task } from '../task/task.ts';
import type { Baseline } from './report-state.ts';

/** The longest that a sweep blocks the event loop, so that a large done/ delays no nudge. */
const TIME_SLICE_MS = 1;

/** Returns a finder of newly finished tasks. It checks changed and formerly unfinished ids, and does not list done/. */
export function createFinishedTaskFinder(
  queue: QueueContext,
): (snapshot: QueueSnapshot, changedIds: Set<string>) => Task[] {
  let previousSnapshot: QueueSnapshot | undefined;
  return (snapshot, changedIds) => {
    const ids = new Set([
      ...changedIds,
      ...(previousSnapshot === snapshot ? [] : (previousSnapshot?.tasksById.keys() ?? [])),
    ]);
    previousSnapshot = snapshot;
    return [...ids].flatMap((id) => (!snapshot.tasksById.has(id) && findFinishedTask(queue, id, 'abridged')) || []);
  };
}

function statTerminalDirectories({ root }: QueueContext): Stats[] {
  return TERMINAL_STATES.flatMap((state) => lstatIfExists(`${root}/${getTerminalLocation(state).directory}`) ?? []);
}

/** Returns a value that changes when a file enters done/, or undefined if the ctimes are too recent to show that. */
export function getDirectorySignature(queue: QueueContext): string | undefined {
  const stats = statTerminalDirectories(queue);
  const isStable = stats.every(({ ctimeMs }) => Math.abs(Date.now() - ctimeMs) > CTIME_RESOLUTION_MS);
  return isStable ? stats.map(getStatSignature).join() : undefined;
}

/** Returns a baseline that covers every task now in done/, even if the clock has stepped back since it ended. */
export function createBaseline(queue: QueueContext): Baseline {
  const ctimes = statTerminalDirectories(queue).map(({ ctimeMs }) => ctimeMs);
  return { since: Math.max(Date.now(), ...ctimes), reportedTimes: [] };
}

/**
 * Returns the tasks in done/ whose completion is in neither `reported` nor `baseline`, oldest first. Each other task is
 * added to `reported` three times: by its key, by its stat, which saves the next sweep a read, and by its content.
 * Returns undefined if `signal` aborts first.
 */
export async function sweepFinishedTasks(
  queue: QueueContext,
  reported: DigestSet,
  baseline?: Baseline,
  signal?: AbortSignal,
): Promise<Task[] | undefined> {
  const unreported: Task[] = [];
  let yieldAt = 0;
  for (const location of TERMINAL_STATES.map(getTerminalLocation)) {
    if (!isRealDirectory(queue.root, location.directory)) continue;
    using directory = opendirSync(`${queue.root}/${location.directory}`, { bufferSize: 128 });
    for (let entry = directory.readSync(); entry; entry = directory.readSync()) {
      if (performance.now() > yieldAt) yieldAt = await yieldToEventLoop().then(() => performance.now() + TIME_SLICE_MS);
      if (signal?.aborted) return undefined;
      const id = parseTaskId(entry.name);
      const stat = id && lstatIfExists(getTaskPath(queue.root, location, id));
      const task = stat && !reported.has(getStatSignature(stat)) && readTask(queue, location, id, 'abridged');
      if (task && !refreshIfReported(task, reported, baseline)) unreported.push(task);
    }
  }
  return unreported.sort((a, b) => (a.endedAt ?? 0) - (b.endedAt ?? 0));
}

function refreshIfReported(task: Task, reported: DigestSet, baseline?: Baseline): boolean {
  const { endedAt = 0, reportKind, stat } = task;
  const identities = [getCompletionKey(task), getContentSignature(task)];
  const isInBaseline = baseline && (endedAt <= baseline.since || baseline.reportedTimes.includes(endedAt));
  if (!reportKind && !isInBaseline && !identities.some((identity) => reported.has(identity))) return false;
  for (const identity of [...identities, getStatSignature(stat)]) reported.add(identity);
  return true;
}

/** Identifies one completion. A rename or a copy of the file keeps the key; another run of the task gets a new one. */
export function getCompletionKey({ id, trail, location, endedAt }: Task): string {
  return hash('sha256', `${location.state}/${trail[0]?.id ?? id.normalize()}/${endedAt}`).slice(0, 32);
}

/** Identifies a copy of a task whose trail does not record its completion, so that `endedAt` is only its ctime. */
function getContentSignature({ id, trail, location, stat }: Task): string {
  return `${location.state}/${id.normalize()}/${stat.size}/${trail.at(-1)?.time}`;
}

function getStatSignature({ ino, size, ctimeMs }: Stats): string {
  return `${ino}:${size}:${ctimeMs}`;
}
