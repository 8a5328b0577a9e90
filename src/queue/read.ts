/* Reads one task file. */

import { accessSync, closeSync, constants, fstatSync, readSync, type Stats } from 'node:fs';
import { decodeText } from '../config/fields.ts';
import { hasErrorCode, ParseError } from '../system/errors.ts';
import { lstatIfExists, openForReading, readRange } from '../system/files.ts';
import { ABRIDGED_TEXT_BYTES, abridgeTask } from '../task/abridge.ts';
import { parseMetadata, splitDocument, type TaskMetadata } from '../task/front-matter.ts';
import { isValidId } from '../task/id.ts';
import { MAX_TASK_BYTES, READ_WINDOW_BYTES, TOO_LARGE_MESSAGE } from '../task/limits.ts';
import { getTaskPath, isTerminalState, type TaskLocation } from '../task/location.ts';
import { resolveTask, type Task } from '../task/task.ts';
import type { TaskFile } from '../task/task-file.ts';
import { ENTRY_PREFIX, type ParsedTrailEntry, splitTrail, type TaskIdentity } from '../task/trail.ts';
import { getAgentRouting, type QueueContext } from './context.ts';

const EMPTY_METADATA: TaskMetadata = { title: '', after: [], priority: 'normal' };

/**
 * With `partial`, a large file whose end shows no entry is taken to have no trail, which saves reading all of it.
 * With `abridged`, the task keeps only the start of each long text in its trail, so that many can be held in memory.
 */
export type ReadMode = 'full' | 'partial' | 'abridged';

/** Returns undefined if there is no regular file. */
export function readTask(
  queue: QueueContext,
  location: TaskLocation,
  id: string,
  mode: ReadMode = 'full',
): Task | undefined {
  const file = readTaskFile(queue.root, location, id, mode);
  return file && toTask(queue, file);
}

/** Returns the task as it is now, unless it has made a transition since `task` was read. */
export function rereadIfUnmoved(queue: QueueContext, task: Task): Task | undefined {
  const current = readTask(queue, task.location, task.id);
  return current?.history.length === task.history.length ? current : undefined;
}

export function toTask(queue: QueueContext, file: TaskFile): Task {
  const getAddresses = (agent: string): string[] => getAgentRouting(queue, agent).addresses;
  return resolveTask(file, { route: queue.routing, timeoutMs: queue.team.timeoutMs, getAddresses });
}

/** Returns whether the file that was read is still at its path. */
export function hasSameInode({ path, stat }: TaskFile): boolean {
  return lstatIfExists(path)?.ino === stat.ino;
}

function readTaskFile(root: string, location: TaskLocation, id: string, mode: ReadMode): TaskFile | undefined {
  const path = getTaskPath(root, location, id);
  const file = { id, path, location, metadata: EMPTY_METADATA, trail: [] as ParsedTrailEntry[], isEmpty: false };
  let stat: Stats | undefined;
  let descriptor: number | undefined;
  try {
    descriptor = openForReading(path);
    stat = fstatSync(descriptor);
    if (!stat.isFile()) return undefined;
    if (stat.size > MAX_TASK_BYTES) throw new ParseError(1, TOO_LARGE_MESSAGE);
    const isAbridged = mode === 'abridged' && stat.size > 2 * ABRIDGED_TEXT_BYTES;
    const text = isAbridged
      ? readAbridgedText(descriptor, stat.size)
      : decodeText(readRange(descriptor, 0, Math.min(stat.size, READ_WINDOW_BYTES)));
    const { authored, trail } = splitTrail(text, file);
    const isTruncated = !isAbridged && stat.size > READ_WINDOW_BYTES;
    file.trail = isTruncated ? readLongTrail(descriptor, stat.size, mode === 'partial', file) : trail;
    file.isEmpty = stat.size <= READ_WINDOW_BYTES && text.trim() === '';
    file.metadata = parseMetadata(splitDocument(authored));
    if (!file.isEmpty) file.metadata.title ||= id;
    if (!isValidId(id)) throw new ParseError(1, 'its name has a control character or a backslash; rename it');
    if (!isTerminalState(location.state) && stat.uid !== process.getuid?.()) accessSync(path, constants.W_OK);
    return Object.assign(file, { stat });
  } catch (error) {
    if (hasErrorCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP', 'ENXIO')) return undefined;
    if (!(error instanceof ParseError) && !hasErrorCode(error, 'EACCES', 'EPERM')) throw error;
    stat ??= lstatIfExists(path);
    const parseError =
      error instanceof ParseError
        ? { line: error.line, cause: error.message }
        : { line: 1, cause: 'no permission to read and append to it' };
    return stat && { ...file, stat, parseError };
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Every trail starts with `added`, so the whole file is read only if its last window lacks that entry. */
function readLongTrail(
  descriptor: number,
  size: number,
  isPartial: boolean,
  identity: TaskIdentity,
): ParsedTrailEntry[] {
  const tail = splitTrail(
    readRange(descriptor, size - READ_WINDOW_BYTES, READ_WINDOW_BYTES).toString(),
    identity,
  ).trail;
  if (tail[0]?.event === 'added' || (isPartial && tail.length === 0)) return tail;
  const bytes = readRange(descriptor, 0, size);
  const offset = bytes.indexOf(ENTRY_PREFIX);
  return offset < 0 ? [] : splitTrail(bytes.toString('utf8', offset), identity).trail;
}

function readAbridgedText(descriptor: number, size: number): string {
  const bytes = Buffer.allocUnsafeSlow(size);
  const text = decodeText(abridgeTask(bytes.subarray(0, readSync(descriptor, bytes, 0, size, 0))));
  // Frees the memory now. The garbage collector would let many such buffers accumulate.
  bytes.buffer.transfer(0);
  return text;
}
