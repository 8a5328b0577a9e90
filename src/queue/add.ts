import { closeSync, fsyncSync, linkSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { hasErrorCode } from '../system/errors.ts';
import { ensureDirectory, flushPath, lstatIfExists } from '../system/files.ts';
import { isOnSshfs } from '../system/sshfs.ts';
import { addRandomSuffix, toSlug } from '../task/id.ts';
import { getQueuedLocation, getTaskPath } from '../task/location.ts';
import { FORMAT_VERSION, formatEntry, type TrailEntry } from '../task/trail.ts';
import type { QueueContext } from './context.ts';
import { generateUniqueId } from './store.ts';
import { assertPublishable, createIdInUseError, type PublishOptions, type ValidatedTask } from './validate.ts';
import { backdateMtime } from './write-detection.ts';

/** Writes `task` to `queue/`, and returns its id once the file and the directory are flushed. */
export function publishTask(queue: QueueContext, task: ValidatedTask, options: PublishOptions = {}): string {
  assertPublishable(queue, task, options);
  ensureDirectory(queue.root, 'queue');
  const id = options.id ?? generateUniqueId(queue, toSlug(task.metadata.title));
  if (!writeTaskFile(queue, task, id, { agent: options.agent, kind: options.reportKind })) {
    if (options.id) throw createIdInUseError(id);
    return publishTask(queue, task, options);
  }
  flushPath(`${queue.root}/queue`);
  return id;
}

/** Creates and flushes `queue/<id>.md`, with `fields` in its `added` entry. False if it exists. The caller flushes `queue/`. */
export function writeTaskFile(
  queue: QueueContext,
  task: ValidatedTask,
  id: string,
  fields: Pick<TrailEntry, 'agent' | 'kind' | 'key'>,
): boolean {
  const [{ root }, { bytes }] = [queue, task];
  const temporaryPath = `${root}/queue/${addRandomSuffix(`.add-${process.pid}`)}`;
  const entry = formatEntry({ event: 'added', format: FORMAT_VERSION, ...fields, id: id.normalize() });
  try {
    const descriptor = openSync(temporaryPath, 'wx');
    try {
      writeFileSync(descriptor, Buffer.concat([bytes, Buffer.from(bytes.at(-1) === 10 ? entry : `\n${entry}`)]));
      backdateMtime(descriptor);
      fsyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
    return linkIfAbsent(temporaryPath, getTaskPath(root, getQueuedLocation(), id));
  } catch (error) {
    // Only the temporary name was taken.
    if (hasErrorCode(error, 'EEXIST')) return writeTaskFile(queue, task, id, fields);
    throw error;
  } finally {
    rmSync(temporaryPath, { force: true });
  }
}

/** Returns false if `path` exists. Unlike a rename, a link never replaces a file. Both paths are in one directory. */
function linkIfAbsent(existingPath: string, path: string): boolean {
  try {
    linkSync(existingPath, path);
    return true;
  } catch (error) {
    // FUSE looks up the link that it has made, and another host may have claimed the task by then.
    if (hasErrorCode(error, 'ENOENT') && isOnSshfs(path) && lstatIfExists(existingPath)) return true;
    // SFTP has no EEXIST, so sshfs gives EPERM if another host has just taken the name.
    if (hasErrorCode(error, 'EEXIST') || (hasErrorCode(error, 'EPERM') && lstatIfExists(path))) return false;
    throw error;
  }
}
