/* File helpers. Agents can write below the root, so none of them follows a symlink unless its name says so. */

import {
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  type Stats,
} from 'node:fs';
import { basename, dirname, join, relative, sep } from 'node:path';
import { hasErrorCode, ignoreNotFound, TmuxqError } from './errors.ts';
import { assertMounted } from './sshfs.ts';

export function lstatIfExists(path: string): Stats | undefined {
  return ignoreNotFound(() => lstatSync(path, { throwIfNoEntry: false }));
}

/** Returns no entries for a missing directory. */
export function listDirectory(path: string): Dirent[] {
  return ignoreNotFound(() => readdirSync(path, { withFileTypes: true })) ?? [];
}

export function isInside(directory: string, path: string): boolean {
  return relative(directory, path).split(sep)[0] !== '..';
}

/** Resolves the symlinks in the longest prefix of `path` that exists. */
export function resolveSymlinks(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return path === dirname(path) ? path : join(resolveSymlinks(dirname(path)), basename(path));
  }
}

/** Returns whether each component of `directory`, a path relative to `root`, is a directory and not a symlink. */
export function isRealDirectory(root: string, directory: string): boolean {
  return listPathPrefixes(root, directory).every((path) => lstatIfExists(path)?.isDirectory());
}

/** Creates `directory`, a path relative to `root`, and flushes the parent of each directory that it creates. */
export function ensureDirectory(root: string, directory: string): void {
  for (const path of listPathPrefixes(root, directory)) {
    if (lstatIfExists(path)?.isDirectory()) continue;
    assertMounted(root);
    try {
      mkdirSync(path);
      flushPath(dirname(path));
    } catch (error) {
      if (!hasErrorCode(error, 'EEXIST')) throw error;
    }
    if (!lstatIfExists(path)?.isDirectory())
      throw new TmuxqError('invalid-root', `${path} is a symlink or a file, and must be a directory`, 'move it away');
  }
}

function listPathPrefixes(root: string, directory: string): string[] {
  let path = root;
  return directory.split('/').map((name) => {
    path += sep + name;
    return path;
  });
}

/** Does not block on a FIFO. */
export function openForReading(path: string): number {
  return openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
}

/** Reads at most `maxBytes` from the start of the file. */
export function readFileBytes(path: string, maxBytes = 64 * 1024 * 1024): Buffer {
  const descriptor = openForReading(path);
  try {
    return readRange(descriptor, 0, Math.min(fstatSync(descriptor).size, maxBytes));
  } finally {
    closeSync(descriptor);
  }
}

/** Follows symlinks. Node's own UTF-8 form aborts the process if `close` fails, as it does when a mount reconnects. */
export function readTextFile(path: string): string {
  return readFileSync(path).toString();
}

export function readRange(descriptor: number, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, offset));
}

/** Returns whether the file has been neither replaced, written, renamed nor chmodded between the two stats. */
export function isStatUnchanged(before: Stats, after: Stats | undefined): boolean {
  return before.ino === after?.ino && before.size === after.size && before.ctimeMs === after.ctimeMs;
}

/** Writes a file's content, or a directory's entries, to the disk. A missing `path` has nothing to flush. */
export function flushPath(path: string): void {
  const descriptor = ignoreNotFound(() => openSync(path, 'r'));
  if (descriptor === undefined) return;
  try {
    fsyncSync(descriptor);
  } catch (error) {
    // Some FUSE and network filesystems cannot flush a directory.
    if (!hasErrorCode(error, 'EINVAL', 'ENOTSUP')) throw error;
  } finally {
    closeSync(descriptor);
  }
}
