/*
 * One process's view of queue/. It reads a file only when a scan needs it. While a watcher runs, it looks only at the
 * paths that have changed, and lists the directories on a timer.
 */

import { basename, dirname } from 'node:path';
import { isStatUnchanged, lstatIfExists } from '../system/files.ts';
import type { TaskLocation } from '../task/location.ts';
import { isInstructionFile, type Task } from '../task/task.ts';
import { defineCache, type QueueContext } from './context.ts';
import { listEntries, type OtherEntry, type TaskEntry, toEntry } from './listing.ts';
import { ArrivalOrder } from './order.ts';
import { readTask } from './read.ts';
import { createOutlineReader, type TaskOutline } from './read-outline.ts';
import { RescanTimer } from './rescan-timer.ts';

export interface QueuedFile extends TaskEntry {
  outline?: TaskOutline;
  task?: Task;
  /** The file has gone or changed, or is no task. */
  isRemoved?: boolean;
}

export type OutlinedFile = QueuedFile & { outline: TaskOutline };

export class Backlog {
  readonly #queue: QueueContext;
  readonly #timer: RescanTimer;
  readonly #order: ArrivalOrder<OutlinedFile>;
  /** `#locations`, `#otherEntries` and `#files` are by full path. */
  #locations = new Map<string, TaskLocation>();
  #otherEntries = new Map<string, OtherEntry>();
  #files = new Map<string, QueuedFile>();
  #filesById = new Map<string, QueuedFile[]>();
  /** The files that `#order` does not have yet. */
  #unsortedFiles: QueuedFile[] = [];

  constructor(queue: QueueContext) {
    this.#queue = queue;
    this.#timer = new RescanTimer(queue);
    this.#order = new ArrivalOrder(queue.root);
  }

  refresh(): void {
    const { changedPaths } = this.#queue;
    const paths = [...(changedPaths ?? [])];
    changedPaths?.clear();
    // Also before a listing, since a `stat` does not show a second write within one tick of the file clock.
    const mustList = paths.map((path) => this.#updatePath(path)).includes(false);
    if (this.#timer.isDue(this.listLocations()) || mustList) this.#timer.runRescan(() => this.#listAll());
  }

  listLocations(): TaskLocation[] {
    return [...this.#locations.values()];
  }

  listOtherEntries(): OtherEntry[] {
    return [...this.#otherEntries.values()];
  }

  findFiles(id: string): readonly QueuedFile[] {
    return this.#filesById.get(id) ?? [];
  }

  /** Lists the files that share their id with another in queue/. */
  listCollidingFiles(): QueuedFile[] {
    if (this.#filesById.size === this.#files.size) return [];
    return [...this.#filesById.values()].filter((files) => files.length > 1).flat();
  }

  /** Lists the files in order of arrival. `depth` is what to read of a new one; a caller that needs its task saves a read. */
  listInOrder(depth: 'outline' | 'task'): readonly OutlinedFile[] {
    const readOutline = createOutlineReader(this.#queue);
    const newFiles: OutlinedFile[] = [];
    for (const file of this.#unsortedFiles.splice(0).filter(({ isRemoved }) => !isRemoved)) {
      if (depth === 'outline') file.outline ??= readOutline(file);
      if (!file.outline) this.getTask(file);
      if (file.outline && !isInstructionFile(file, file.outline.trail)) newFiles.push(file as OutlinedFile);
      else this.#remove(file.path);
    }
    return this.#order.update(newFiles);
  }

  /** Returns undefined if the file has gone, or is no task. */
  getTask(file: QueuedFile): Task | undefined {
    if (file.task) return file.task;
    const task = readTask(this.#queue, file.location, file.id, 'partial');
    if (!task || isInstructionFile(task, task.trail)) return undefined;
    file.outline ??= { stat: task.stat, trail: task.trail, template: task };
    file.task = task;
    return task;
  }

  getTasks(files: readonly QueuedFile[]): Task[] {
    return files.map((file) => this.getTask(file)).filter((task) => task !== undefined);
  }

  /** Records the order as of the last `refresh`, so that a task which is edited later keeps its position. */
  recordOrder(): void {
    if (this.#unsortedFiles.length > 0) this.listInOrder('outline');
    this.#order.record();
  }

  #listAll(): void {
    const { root } = this.#queue;
    const { locations, taskEntries, otherEntries } = listEntries(root, 'queue');
    const previousFiles = this.#files;
    this.#locations = new Map(locations.map((location) => [`${root}/${location.directory}`, location]));
    this.#otherEntries = new Map(otherEntries.map((entry) => [entry.path, entry]));
    this.#files = new Map();
    this.#filesById = new Map();
    this.#unsortedFiles = [];
    this.#order.reset();
    for (const entry of taskEntries) {
      const previous = previousFiles.get(entry.path);
      const isUnchanged = previous?.outline?.stat && isStatUnchanged(previous.outline.stat, lstatIfExists(entry.path));
      this.#add(isUnchanged ? previous : entry);
    }
  }

  /** Returns false if `path` is a directory, or is in an unknown one, so that all must be listed. */
  #updatePath(path: string): boolean {
    const base = dirname(path);
    const [location, stat] = [this.#locations.get(base), lstatIfExists(path)];
    if (!location || this.#locations.has(path) || stat?.isDirectory()) return false;
    this.#remove(path);
    const entry = stat && toEntry(base, basename(path), stat, location);
    if (entry?.id !== undefined) this.#add(entry);
    else if (entry) this.#otherEntries.set(path, entry);
    return true;
  }

  #add(file: QueuedFile): void {
    this.#files.set(file.path, file);
    this.#filesById.set(file.id, this.#filesById.get(file.id)?.concat(file) ?? [file]);
    this.#unsortedFiles.push(file);
  }

  #remove(path: string): void {
    this.#otherEntries.delete(path);
    const file = this.#files.get(path);
    if (!file) return;
    file.isRemoved = true;
    this.#files.delete(path);
    const others = this.findFiles(file.id).filter((other) => other !== file);
    if (others.length > 0) this.#filesById.set(file.id, others);
    else this.#filesById.delete(file.id);
  }
}

export const getBacklog: (queue: QueueContext) => Backlog = defineCache((queue) => new Backlog(queue));
