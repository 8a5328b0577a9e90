/* `edit`: replaces the author's part of a waiting task and keeps its trail. The one exception to append-only. */

import {
  appendFileSync,
  closeSync,
  fstatSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { hasErrorCode, ignoreNotFound, ignoreSystemError, isConnectionError, TmuxqError } from '../system/errors.ts';
import { flushPath, readFileBytes } from '../system/files.ts';
import { setFrontMatterKeys } from '../task/edit-front-matter.ts';
import { addRandomSuffix } from '../task/id.ts';
import { DEPENDENCY_KEY_PATTERN } from '../task/synonyms.ts';
import type { Task } from '../task/task.ts';
import { splitTrail } from '../task/trail.ts';
import type { QueueContext } from './context.ts';
import { lockTaskForEditing } from './edit-lock.ts';
import { assertPublishable, type Keys, validateTask } from './validate.ts';

/** Sets `keys`, or without any opens the user's editor. Returns a message that says what happened. */
export async function editTask(queue: QueueContext, task: Task, keys: Keys = {}, agent?: string): Promise<string> {
  const hasKeys = Object.values(keys).some((value) => value !== undefined);
  if (agent && !hasKeys)
    throw new TmuxqError('usage', 'an agent cannot open an editor', 'give the keys to change, such as --priority');
  assertEditable(task, keys);
  using _lock = lockTaskForEditing(queue.root, task);
  const oldText = readAuthoredText(task);
  const consequence = `${task.id} is unchanged`;
  const saveText = (text: Buffer): string => {
    // The synonyms of `after` add to it, so they are replaced too.
    const validated = validateTask(
      keys.after ? setFrontMatterKeys(text, [['after', keys.after]], DEPENDENCY_KEY_PATTERN) : text,
      keys,
    );
    assertPublishable(queue, validated, { agent });
    if (validated.bytes.equals(oldText)) return consequence;
    replaceAuthoredText(task, oldText, validated.bytes);
    return `${task.id} was edited`;
  };
  if (hasKeys) return saveText(oldText);
  const { editText } = await import('../terminal/editor.ts');
  return await editText(oldText, saveText, { consequence, recoveryPrefix: 'in' });
}

/** Throws unless `task` waits, and each of `keys` would take effect. */
function assertEditable({ id, location, lastHolder }: Task, keys: Keys): void {
  if (location.state !== 'queued' && location.state !== 'blocked')
    throw new TmuxqError('wrong-state', `${id} is ${location.state}`, 'only a queued or blocked task can be edited');
  if (keys.after?.includes(id)) throw new TmuxqError('usage', `${id} cannot come after itself`);
  if (keys.to !== undefined && (lastHolder || location.directory !== 'queue'))
    throw new TmuxqError(
      'wrong-state',
      `${id} already has an address`,
      `change it with: tmuxq requeue ${id} --to ${keys.to}`,
    );
  if (lastHolder && (keys.then !== undefined || keys.worktree !== undefined))
    throw new TmuxqError('wrong-state', `${id} has started, so its steps and its worktree are fixed`);
}

/** Returns the bytes of `task` that precede its trail. */
function readAuthoredText(task: Task): Buffer {
  const bytes = ignoreNotFound(() => readFileBytes(task.path));
  if (!bytes) throw createMovedError(task);
  return bytes.subarray(0, getAuthoredLength(bytes, task));
}

/** Replaces `oldText`, which `readAuthoredText` returned, with `newText` in one rename. */
function replaceAuthoredText(task: Task, oldText: Buffer, newText: Buffer): void {
  const descriptor = ignoreNotFound(() => openSync(task.path, 'r'));
  if (descriptor === undefined) throw createMovedError(task);
  const temporaryPath = `${dirname(task.path)}/${addRandomSuffix(`.edit-${process.pid}`)}`;
  let isTemporaryFileKept = false;
  try {
    const { mode, nlink } = fstatSync(descriptor);
    const bytes = readFileSync(descriptor);
    if (!bytes.subarray(0, getAuthoredLength(bytes, task)).equals(oldText))
      throw new TmuxqError('task-moved', `another program changed ${task.id} meanwhile`);
    const edited = Buffer.concat([newText, bytes.subarray(oldText.length)]);
    writeFileSync(temporaryPath, edited, { flag: 'wx', mode, flush: true });
    try {
      renameSync(temporaryPath, task.path);
    } catch (error) {
      // sshfs replaces an open file in two renames, of which the first moves that file aside until it is closed.
      if (hasErrorCode(error, 'ENOENT')) throw createMovedError(task);
      isTemporaryFileKept = isConnectionError(error);
      if (!isTemporaryFileKept) throw error;
      const hint = `if it is missing, rename ${temporaryPath} to that`;
      throw new TmuxqError('system', `the connection was lost while ${task.path} was replaced`, hint, { cause: error });
    }
    // The old file keeps its link only if it was moved away first. The rename has then made a duplicate.
    if (fstatSync(descriptor).nlink === nlink) {
      rmSync(task.path, { force: true });
      throw createMovedError(task);
    }
    const appended = readFileSync(descriptor);
    if (appended.length > 0) appendFileSync(task.path, appended);
    flushPath(dirname(task.path));
  } finally {
    // sshfs fails to close a file that was open during a drop, and that error must not hide the first.
    ignoreSystemError(() => closeSync(descriptor));
    if (!isTemporaryFileKept) rmSync(temporaryPath, { force: true });
  }
}

/** latin1 maps each byte to one character, so the length is in bytes. */
function getAuthoredLength(bytes: Buffer, { id, location }: Task): number {
  return splitTrail(bytes.toString('latin1'), { id: Buffer.from(id.normalize()).toString('latin1'), location }).authored
    .length;
}

function createMovedError({ id, location }: Task): TmuxqError {
  return new TmuxqError('task-moved', `${id} has left ${location.directory}/ meanwhile`);
}
