/* Reads of a queued file only what can affect the choice of a task. */

import { closeSync, fstatSync, readSync, type Stats } from 'node:fs';
import { decodeText } from '../config/fields.ts';
import { openForReading } from '../system/files.ts';
import { parseMetadata, splitDocument } from '../task/front-matter.ts';
import { READ_WINDOW_BYTES } from '../task/limits.ts';
import { outlineText } from '../task/outline.ts';
import type { Task } from '../task/task.ts';
import { splitTrail, type TrailEntry } from '../task/trail.ts';
import type { QueueContext } from './context.ts';
import type { TaskEntry } from './listing.ts';
import { toTask } from './read.ts';

export interface TaskOutline {
  /** Without it, the file is read again at the next listing. A short command has no next one, and saves the call. */
  stat?: Stats;
  /** Enough of the trail to tell when the task arrived. */
  trail: TrailEntry[];
  /** A task with the same priority, route, `status` and history. It is shared, so its id and its text do not apply. */
  template: Task;
}

type OutlineReader = (entry: TaskEntry) => TaskOutline | undefined;

let readBuffer: Buffer | undefined;

/** The reader returns undefined for a file that it cannot read or reduce. `readTask` then reads it, or names the cause. */
export function createOutlineReader(queue: QueueContext): OutlineReader {
  const templates = new Map<string, Task>();
  return (entry) => {
    const { id, path, location } = entry;
    let descriptor: number | undefined;
    try {
      descriptor = openForReading(path);
      const stat = queue.changedPaths && fstatSync(descriptor);
      readBuffer ??= Buffer.allocUnsafe(READ_WINDOW_BYTES);
      const length = readSync(descriptor, readBuffer, 0, READ_WINDOW_BYTES, 0);
      if (length === READ_WINDOW_BYTES) return undefined;
      const outline = outlineText(decodeText(readBuffer.subarray(0, length)), id);
      if (!outline) return undefined;
      const key = location.directory + outline.routingText;
      const template = templates.get(key) ?? parseTemplate(queue, entry, outline.routingText, fstatSync(descriptor));
      templates.set(key, template);
      return { stat, trail: outline.trail, template };
    } catch {
      return undefined;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  };
}

function parseTemplate(queue: QueueContext, { id, path, location }: TaskEntry, text: string, stat: Stats): Task {
  const { authored, trail } = splitTrail(text);
  const metadata = parseMetadata(splitDocument(authored));
  return toTask(queue, { id, path, location, stat, metadata, trail, isEmpty: false });
}
