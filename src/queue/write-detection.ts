/* Decides whether a queued file is completely written. */

import { futimesSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isStatUnchanged, lstatIfExists } from '../system/files.ts';
import { listFilesOpenForWriting } from '../system/open-files.ts';
import { getClockOffsetMs, isOnSshfs, SSHFS_TIME_RESOLUTION_MS } from '../system/sshfs.ts';
import { DIRECTORY_MTIME_TOLERANCE_MS } from '../task/limits.ts';
import type { TaskFile } from '../task/task-file.ts';

/** How long a file that was written in place must stay unchanged. */
export const WRITE_DEBOUNCE_MS = 50;
/** One search for open files serves a burst of files that were all written before it. */
const OPEN_FILE_CACHE_TTL_MS = 250;

/** `expiresAt` is on the monotonic clock, and counts from the end of the search, which is slow on a busy machine. */
let openFileCache: { root: string; searchedAt: number; expiresAt: number; paths: Set<string> } | undefined;

/** Waits for the rest of the debounce time. Returns false if the file has changed or is open for writing. */
export async function waitForWriteCompletion(root: string, file: TaskFile): Promise<boolean> {
  const remainingMs = Math.min(WRITE_DEBOUNCE_MS, file.stat.mtimeMs + WRITE_DEBOUNCE_MS - Date.now());
  if (mayBeWrittenByOtherHost(file)) await sleep(WRITE_DEBOUNCE_MS);
  else if (remainingMs > 0 && !wasLastWrittenByTmuxq(file) && !wasRenamedLast(file)) await sleep(remainingMs);
  return !isBeingWritten(root, file) && isStatUnchanged(file.stat, lstatIfExists(file.path));
}

export function isBeingWritten(root: string, file: TaskFile): boolean {
  const { ctimeMs, mtimeMs } = file.stat;
  // A write, a chmod and the creation of another file can fall within one tick of the file clock, and look like a rename.
  if (wasLastWrittenByTmuxq(file) || (ctimeMs - mtimeMs > DIRECTORY_MTIME_TOLERANCE_MS && wasRenamedLast(file)))
    return false;
  const isCovered = openFileCache?.root === root && openFileCache.searchedAt > ctimeMs + WRITE_DEBOUNCE_MS / 2;
  if (!openFileCache || !isCovered || performance.now() > openFileCache.expiresAt) {
    const searchedAt = Date.now();
    const paths = new Set(listFilesOpenForWriting(`${root}/queue`));
    openFileCache = { root, searchedAt, expiresAt: performance.now() + OPEN_FILE_CACHE_TTL_MS, paths };
  }
  return openFileCache.paths.has(file.path);
}

/** Sets mtime to a whole millisecond in the recent past, which marks the last write as a complete one by tmuxq. */
export function backdateMtime(descriptor: number): void {
  const earlier = new Date(Date.now() - 3 * DIRECTORY_MTIME_TOLERANCE_MS);
  futimesSync(descriptor, earlier, earlier);
}

/** A write sets mtime and ctime alike. A rename sets ctime alone, and unlike a chmod it also sets `directoryTime`. */
export function mayHaveBeenRenamed({ ctimeMs, mtimeMs }: Stats, directoryTime: number): boolean {
  return (
    ctimeMs > mtimeMs && ctimeMs <= directoryTime + Math.min(DIRECTORY_MTIME_TOLERANCE_MS, (ctimeMs - mtimeMs) / 2)
  );
}

/** On sshfs an mtime is too coarse to show that the debounce time has passed, unless it is a few seconds old. */
function mayBeWrittenByOtherHost({ path, stat, trail }: TaskFile): boolean {
  if (trail.length > 0 || !isOnSshfs(path)) return false;
  return Date.now() + getClockOffsetMs(path) - stat.mtimeMs < 3 * SSHFS_TIME_RESOLUTION_MS;
}

/** Returns whether the last change to the file's directory was the file's own rename. */
function wasRenamedLast({ path, stat }: TaskFile): boolean {
  const directoryTime = lstatIfExists(dirname(path))?.mtimeMs ?? 0;
  return mayHaveBeenRenamed(stat, directoryTime) && directoryTime < stat.ctimeMs + 1;
}

function wasLastWrittenByTmuxq({ stat, trail }: TaskFile): boolean {
  const isWholeMillisecond = Math.abs(stat.mtimeMs - Math.round(stat.mtimeMs)) < 0.002;
  return trail.length > 0 && isWholeMillisecond && stat.ctimeMs - stat.mtimeMs >= 2 * DIRECTORY_MTIME_TOLERANCE_MS;
}
