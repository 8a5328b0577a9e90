/*
 * The order of arrival. File times cannot always show it: an editor that saves by rename creates a new file, and the
 * clock can step. So claimers record the order that they saw. The record is a hint, and losing it loses no task.
 */

import { ignoreSystemError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import { DIRECTORY_MTIME_TOLERANCE_MS } from '../task/limits.ts';
import type { TaskEntry } from './listing.ts';
import type { TaskOutline } from './read-outline.ts';
import { mayHaveBeenRenamed } from './write-detection.ts';

const FILE_NAME = '.order.json';
/** A busy worker would otherwise rewrite the record for each task. A longer queue is written less often. */
const MIN_WRITE_INTERVAL_MS = 200;
const WRITE_INTERVAL_MS_PER_TASK = 0.1;
const UNRECORDED_INDEX = 2 ** 29;

type OrderedFile = TaskEntry & { outline: TaskOutline; isRemoved?: boolean };

interface Row<File> {
  file: File;
  /** Differs each time that the task enters the queue. */
  key: string;
  /** Half-finished work goes first, since its branch falls behind and other tasks may wait for it. */
  isReassigned: boolean;
  /** The index in the record. A file that it lacks comes after all others, and is ordered by `time`. */
  index: number;
  time: number;
}

export class ArrivalOrder<File extends OrderedFile> {
  readonly #root: string;
  #rows: Row<File>[] = [];
  #indexByKey?: Map<string, number>;
  /** On the monotonic clock. */
  #nextWriteAt = 0;

  constructor(root: string) {
    this.#root = root;
  }

  /** Forgets every file. The next update reads the record again. */
  reset(): void {
    this.#rows = [];
    this.#indexByKey = undefined;
  }

  /** Adds `newFiles`, and returns all files that have not been removed, in order. */
  update(newFiles: File[]): File[] {
    this.#indexByKey ??= this.#readRecord();
    const directoryTimes = new Map<string, number>();
    const rows = this.#rows.filter(({ file }) => !file.isRemoved);
    for (const file of newFiles) {
      const { history, lastTransition } = file.outline.template;
      const key = `${file.id}/${history.length}`;
      const index = this.#indexByKey.get(key);
      const time = index === undefined ? estimateArrivalTime(file, this.#getDirectoryTime(file, directoryTimes)) : 0;
      rows.push({
        file,
        key,
        isReassigned: lastTransition?.kind === 'reassigned',
        index: index ?? UNRECORDED_INDEX,
        time,
      });
    }
    this.#rows = newFiles.length > 0 ? rows.sort(compareRows) : rows;
    return rows.map(({ file }) => file);
  }

  /** Writes the order of the last update, unless it is recorded or the last write was too recent. */
  record(): void {
    if (performance.now() < this.#nextWriteAt) return;
    // A single task needs no record.
    const rows = this.#rows.length > 1 ? this.#rows : [];
    const isRecorded = ({ index }: Row<File>): boolean => index !== UNRECORDED_INDEX;
    const recordedCount = this.#indexByKey?.size;
    if (recordedCount === undefined || (rows.length === recordedCount && rows.every(isRecorded))) return;
    const keys = rows.map(({ key }) => key);
    ignoreSystemError(() => writeJsonFile(this.#root, 'active', FILE_NAME, { keys }));
    this.#indexByKey = toIndexMap(keys);
    rows.forEach((row, index) => {
      row.index = index;
      row.time = 0;
    });
    this.#nextWriteAt = performance.now() + Math.max(MIN_WRITE_INTERVAL_MS, rows.length * WRITE_INTERVAL_MS_PER_TASK);
  }

  #readRecord(): Map<string, number> {
    const { keys } = readJsonFile<{ keys: string[] }>(`${this.#root}/active/${FILE_NAME}`);
    return toIndexMap(Array.isArray(keys) ? keys : []);
  }

  #getDirectoryTime({ location: { directory } }: File, cache: Map<string, number>): number {
    return cache.getOrInsertComputed(directory, () => lstatIfExists(`${this.#root}/${directory}`)?.mtimeMs ?? 0);
  }
}

function toIndexMap(keys: string[]): Map<string, number> {
  const indexByKey = new Map<string, number>();
  keys.forEach((key, index) => void indexByKey.set(key, index));
  return indexByKey;
}

function compareRows(a: Row<OrderedFile>, b: Row<OrderedFile>): number {
  if (a.isReassigned !== b.isReassigned) return a.isReassigned ? -1 : 1;
  return (
    a.index - b.index ||
    a.time - b.time ||
    getImportIndex(a.file) - getImportIndex(b.file) ||
    (a.file.id < b.file.id ? -1 : 1)
  );
}

/** An import writes several tasks in one millisecond, and puts the index of each in its `added` entry. */
function getImportIndex({ outline }: OrderedFile): number {
  return Number(outline.trail[0]?.key) || 0;
}

function estimateArrivalTime({ path, location, outline }: OrderedFile, directoryTime: number): number {
  const last = outline.trail.findLast(({ event }) => event !== 'note');
  if (last && (last.event === 'added' || last.into === location.directory)) {
    // A time in the future was written before the clock stepped back, and so before every time since.
    return last.time > Date.now() + DIRECTORY_MTIME_TOLERANCE_MS ? last.time - Number.MAX_SAFE_INTEGER / 2 : last.time;
  }
  const stat = outline.stat ?? lstatIfExists(path);
  if (!stat) return Date.now();
  // A file that is newer than its directory was restored or copied with its times.
  if (stat.birthtimeMs > directoryTime + DIRECTORY_MTIME_TOLERANCE_MS) return stat.mtimeMs;
  return last || mayHaveBeenRenamed(stat, directoryTime) ? stat.ctimeMs : stat.birthtimeMs || stat.mtimeMs;
}
