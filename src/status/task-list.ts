import { lstatSync, type Stats } from 'node:fs';
import { scanWithWorktreeBlockers } from '../agents/previous-holder.ts';
import { BranchInspector } from '../merge/branch-status.ts';
import type { QueueContext } from '../queue/context.ts';
import { listTaskFileNames } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import type { QueueSnapshot } from '../queue/scan.ts';
import { createWaitExplainer } from '../queue/wait-reasons.ts';
import { isBeingWritten } from '../queue/write-detection.ts';
import { lstatIfExists } from '../system/files.ts';
import { getFirstLine, type Priority } from '../task/front-matter.ts';
import { parseTaskId } from '../task/id.ts';
import { DIRECTORY_MTIME_TOLERANCE_MS } from '../task/limits.ts';
import {
  getTerminalLocation,
  isTerminalState,
  type TaskLocation,
  type TaskState,
  TERMINAL_STATES,
  type TerminalState,
} from '../task/location.ts';
import { getRecordedBranchState } from '../task/merge-entries.ts';
import { listSkippedSteps } from '../task/replay.ts';
import type { Task } from '../task/task.ts';
import { isBranchUnchanged } from '../task/worktree-entries.ts';
import { formatPaths } from '../worktrees/obstacles.ts';
import { getBranchName } from '../worktrees/repository.ts';

export const LISTED_STATES = ['invalid', 'blocked', 'active', 'queued', ...TERMINAL_STATES] as const;
export type ListedState = TaskState | 'invalid';
/** What `ls` can select: a state, or the tasks whose branches are left to merge. */
export const TASK_FILTERS = [...LISTED_STATES, 'unmerged'] as const;
export type TaskFilter = (typeof TASK_FILTERS)[number];
const RECENT_TASK_COUNT = 10;
const RESTORE_DETECTION_GAP_MS = 1000;
const ALLOW_MISSING = { throwIfNoEntry: false } as const;

/** A task as `ls --json` gives it. */
export interface TaskInfo {
  id: string;
  state: ListedState;
  title: string;
  path: string;
  /** Its holder, or for a finished task its last one. */
  agent: string | null;
  /** Who may take its current step. */
  to: string | null;
  /** The name of its current step, if it has several. */
  step: string | null;
  priority: Priority;
  cwd: string | null;
  /** Claims of its current step. */
  attempts: number;
  ended: string | null;
  /** The first line of its last result. */
  result: string | null;
  /** Why it waits, what is wrong with it, or which steps it skipped. */
  waiting: string | null;
  /** Its git branch, once it has had a worktree. */
  branch: string | null;
  /** The first line of its first step's result. */
  summary: string | null;
  /** Whether its target has its change. Null without a branch, or without commits of its own. */
  merged: boolean | null;
}

export interface TaskListing {
  tasks: TaskInfo[];
  /** How many older finished tasks are not among them. */
  omittedCount: number;
}

interface FinishedFile {
  location: TaskLocation;
  name: string;
  time: number;
}

/** Lists every task in one state, or else every unfinished one and the latest finished. */
export function listTasks(queue: QueueContext, state?: TaskFilter): TaskListing {
  const inspector = new BranchInspector(queue);
  if (state === 'unmerged') {
    const tasks = inspector
      .listUnmergedTasks()
      .map(({ task, conflictPaths }) =>
        toTaskInfo(
          task,
          conflictPaths.length > 0 ? `conflicts in ${formatPaths(conflictPaths)}` : undefined,
          inspector,
        ),
      );
    return { tasks, omittedCount: 0 };
  }
  if (state && isTerminalState(state)) return listFinishedTasks(queue, [state], Number.POSITIVE_INFINITY, inspector);
  const tasks = listUnfinishedTasks(queue, scanWithWorktreeBlockers(queue), inspector).filter(
    (task) => !state || task.state === state,
  );
  if (state) return { tasks, omittedCount: 0 };
  const finished = listFinishedTasks(queue, TERMINAL_STATES, RECENT_TASK_COUNT, inspector);
  return { tasks: [...tasks, ...finished.tasks], omittedCount: finished.omittedCount };
}

export function listUnfinishedTasks(
  queue: QueueContext,
  snapshot: QueueSnapshot,
  inspector?: BranchInspector,
): TaskInfo[] {
  const explain = createWaitExplainer(snapshot, (task) => isBeingWritten(queue.root, task));
  return snapshot.tasks
    .map((task) => toTaskInfo(task, explain(task)?.message, inspector))
    .sort((a, b) => LISTED_STATES.indexOf(a.state) - LISTED_STATES.indexOf(b.state));
}

/** Newest first. Only the files that are listed are read. */
export function listFinishedTasks(
  queue: QueueContext,
  states: readonly TerminalState[],
  limit: number,
  inspector?: BranchInspector,
): TaskListing & { counts: Record<string, number> } {
  const directories = states.map(getTerminalLocation).map((location) => {
    const names = listTaskFileNames(queue.root, location);
    return { location, count: names.length, files: findLatestFiles(queue.root, location, names, limit) };
  });
  const latest = keepLatest(
    directories.flatMap(({ files }) => files),
    limit,
  );
  const tasks = latest.flatMap(({ location, name }) => {
    const task = readTask(queue, location, parseTaskId(name) ?? '', 'abridged');
    return task ? toTaskInfo(task, undefined, inspector) : [];
  });
  tasks.sort((a, b) => Date.parse(b.ended ?? '') - Date.parse(a.ended ?? ''));
  const total = directories.reduce((sum, { count }) => sum + count, 0);
  const counts = Object.fromEntries(directories.map(({ location, count }) => [location.state, count]));
  return { tasks, omittedCount: Math.max(0, total - limit), counts };
}

/** Returns at least the `limit` latest of `names`. It keeps few others, since there may be hundreds of thousands. */
function findLatestFiles(root: string, location: TaskLocation, names: string[], limit: number): FinishedFile[] {
  const prefix = `${root}/${location.directory}/`;
  const directoryTime = lstatIfExists(prefix)?.mtimeMs ?? 0;
  let files: FinishedFile[] = [];
  let cutoffTime = Number.NEGATIVE_INFINITY;
  for (const name of names) {
    const stat = lstatSync(prefix + name, ALLOW_MISSING);
    const time = stat ? estimateEndTime(stat, directoryTime) : 0;
    if (time > cutoffTime) files.push({ location, name, time });
    if (files.length > 100 * limit) {
      files = keepLatest(files, limit);
      cutoffTime = files.at(-1)?.time ?? cutoffTime;
    }
  }
  return files;
}

function keepLatest(files: FinishedFile[], limit: number): FinishedFile[] {
  return files.sort((a, b) => b.time - a.time).slice(0, limit);
}

/** A rename sets ctime, but so do a later chmod and a restore from backup, which both keep mtime. */
function estimateEndTime({ birthtimeMs, mtimeMs, ctimeMs }: Stats, directoryTime: number): number {
  const wasRestored = birthtimeMs > mtimeMs + RESTORE_DETECTION_GAP_MS;
  return wasRestored || ctimeMs > directoryTime + DIRECTORY_MTIME_TOLERANCE_MS ? mtimeMs : ctimeMs;
}

/** Without `inspector`, which asks git, `merged` is what the trail says. */
export function toTaskInfo(task: Task, waiting?: string, inspector?: BranchInspector): TaskInfo {
  const { location, metadata, steps, step } = task;
  const branchState = inspector ? inspector.getStatus(task)?.state : getRecordedBranchState(task);
  const toLine = (text?: string): string | null => (text ? getFirstLine(text).slice(0, 500) : null);
  return {
    id: task.id,
    state: task.parseError && !isTerminalState(location.state) ? 'invalid' : location.state,
    title: metadata.title,
    path: task.path,
    agent: (location.state === 'queued' ? undefined : (location.agent ?? task.lastHolder)) ?? null,
    to: task.address ?? null,
    step: steps.length > 1 ? (steps[step - 1] ?? 'first') : null,
    priority: metadata.priority,
    cwd: metadata.cwd ?? null,
    attempts: task.attemptCount,
    ended: task.endedAt === undefined ? null : new Date(task.endedAt).toISOString(),
    result: toLine(task.result),
    waiting: [waiting, ...listRemarks(task)].filter(Boolean).join('; ') || null,
    branch: branchState ? getBranchName(task.id) : null,
    summary: toLine(task.summary ?? (step === 1 && location.state === 'done' ? task.lastWorkResult : undefined)),
    merged: branchState && branchState !== 'empty' ? branchState === 'merged' : null,
  };
}

/** Returns what a reader of the task's result should know. */
export function listRemarks(task: Task): string[] {
  const skipped = listSkippedSteps(task);
  const repeatedId = task.location.state === 'active' && task.claim?.of;
  return [
    ...(skipped.length > 0 ? [`skipped ${skipped.join(', ')}`] : []),
    ...(isBranchUnchanged(task) ? ['its branch has no changes'] : []),
    ...(repeatedId ? [`a repeat of ${repeatedId}`] : []),
  ];
}
