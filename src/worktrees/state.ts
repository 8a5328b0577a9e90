/* What tmuxq has done to a worktree outside any step. The record is deleted with the worktree. */

import { rmSync, type Stats } from 'node:fs';
import { WORKTREES_DIRECTORY } from '../config/root.ts';
import { listDirectory, lstatIfExists } from '../system/files.ts';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import { hasWholeSecondTimes, SSHFS_TIME_RESOLUTION_MS } from '../system/sshfs.ts';
import { isValidId } from '../task/id.ts';

export const STATE_DIRECTORY = `${WORKTREES_DIRECTORY}/.state`;

export interface WorktreeState {
  id: string;
  /** Set until an agent gets the worktree. */
  unclaimed?: {
    /** The commit of the target that it is at. */
    start: string;
    /** Its branch holds no earlier work. */
    isNewBranch: boolean;
    /** The commits of the `after` tasks that were merged in. */
    dependencyCommits?: string[];
  };
  /** The last run of `setup`. Without `line`, it failed on conflict markers, and is left to the builder. */
  setup?: { line?: string; commit: string };
  /** The start and the end of each run of `setup`, by the clock of the filesystem. */
  setupPeriods: [number, number][];
  /** The files that had uncommitted changes before a run of `setup`. They are work, even if it changed them. */
  workPaths?: string[];
  /** The tracked files that were missing after the last run of `setup`. */
  deletedPaths?: string[];
  /** The start of a run of `setup` in an unclaimed worktree, until its period is recorded. It outlasts a kill. */
  setupStartedAt?: number;
  isTornDown?: boolean;
}

export function readWorktreeState(root: string, id: string): WorktreeState {
  return parseState(`${root}/${STATE_DIRECTORY}/${toFileName(id)}`, id);
}

export function listWorktreeStates(root: string): WorktreeState[] {
  return listDirectory(`${root}/${STATE_DIRECTORY}`)
    .filter(({ name }) => name.endsWith('.json'))
    .map(({ name }) => parseState(`${root}/${STATE_DIRECTORY}/${name}`))
    .filter(({ id }) => isValidId(id));
}

/** Returns the time of the write, by the clock of the filesystem. */
export function updateWorktreeState(root: string, id: string, change: Partial<WorktreeState>): number {
  writeJsonFile(root, STATE_DIRECTORY, toFileName(id), { ...readWorktreeState(root, id), ...change, id });
  return lstatIfExists(`${root}/${STATE_DIRECTORY}/${toFileName(id)}`)?.mtimeMs ?? Date.now();
}

export function removeWorktreeState(root: string, id: string): void {
  rmSync(`${root}/${STATE_DIRECTORY}/${toFileName(id)}`, { force: true });
}

/** Ends the period of a `setup` whose process was killed. The caller holds the lock of `id`. */
export function closeKilledSetup(root: string, id: string): void {
  const { setupStartedAt } = readWorktreeState(root, id);
  if (setupStartedAt !== undefined) recordSetupPeriod(root, id, setupStartedAt);
}

/** Records that `setup` ran from `startedAt` until now. */
export function recordSetupPeriod(root: string, id: string, startedAt: number): void {
  const endedAt = updateWorktreeState(root, id, {});
  const { setupPeriods } = readWorktreeState(root, id);
  updateWorktreeState(root, id, { setupPeriods: [...setupPeriods, [startedAt, endedAt]], setupStartedAt: undefined });
}

/** Returns whether `setup` made the last change to `path`, which is relative to the worktree and has `stat`. */
export function wasChangedBySetup(
  { setupPeriods, workPaths, deletedPaths }: WorktreeState,
  path: string,
  stat: Stats | undefined,
): boolean {
  // As on sshfs, a time may stand for a whole second. Its end is taken, since work can follow `setup` within that second.
  const changedAt = stat && stat.ctimeMs + (hasWholeSecondTimes(stat) ? SSHFS_TIME_RESOLUTION_MS - 1 : 0);
  const isFromSetup =
    changedAt !== undefined
      ? setupPeriods.some(([start, end]) => start <= changedAt && changedAt <= end)
      : deletedPaths?.includes(path);
  return !!isFromSetup && !workPaths?.includes(path);
}

function parseState(path: string, expectedId?: string): WorktreeState {
  const { id, setupPeriods, ...rest } = readJsonFile<WorktreeState>(path);
  return {
    ...rest,
    id: expectedId ?? (typeof id === 'string' ? id : ''),
    setupPeriods: Array.isArray(setupPeriods) ? setupPeriods.filter(Array.isArray) : [],
  };
}

/** An id can be too long to take a suffix. */
function toFileName(id: string): string {
  return `${process.getBuiltinModule('node:crypto').hash('sha1', id)}.json`;
}
