/* The file with which `edit` marks a task as open in an editor. It counts only while its process runs. */

import { rmSync } from 'node:fs';
import { basename } from 'node:path';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import { getProcessStatus, identifyProcess, type ProcessIdentity } from '../system/processes.ts';
import { addRandomSuffix } from '../task/id.ts';
import type { Task } from '../task/task.ts';

/** Starts with `.#`, as an editor's own lock file does, so that a watcher sees it come and go. */
export const EDIT_LOCK_PREFIX = '.#tmuxq-edit-';

export function lockTaskForEditing(root: string, { path, location }: Task): Disposable {
  // A process on another host may have the same pid.
  const name = `${addRandomSuffix(`${EDIT_LOCK_PREFIX}${process.pid}`)}.json`;
  writeJsonFile(root, location.directory, name, { ...identifyProcess(), fileName: basename(path) });
  return { [Symbol.dispose]: () => rmSync(`${root}/${location.directory}/${name}`, { force: true }) };
}

/** Returns the name of the task file that the lock at `path` is for, unless its process has exited. */
export function readEditLock(path: string): string | undefined {
  const { fileName, ...identity } = readJsonFile<ProcessIdentity & { fileName: string }>(path);
  return getProcessStatus(identity) === 'exited' ? undefined : fileName;
}
