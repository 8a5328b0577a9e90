/* An alias names a task by the `id` key that another tool gave it, by a link, or in another letter case. */

import { basename } from 'node:path';
import { ignoreSystemError } from '../system/errors.ts';
import { lstatIfExists, readFileBytes } from '../system/files.ts';
import { READ_WINDOW_BYTES } from '../task/limits.ts';
import { getLinkTargets } from '../task/links.ts';
import { getTaskPath, type TaskLocation, TERMINAL_LOCATIONS } from '../task/location.ts';
import type { Task } from '../task/task.ts';
import { defineCache, type QueueContext } from './context.ts';
import { listTaskIds } from './find.ts';
import { readTask } from './read.ts';
import { RescanTimer } from './rescan-timer.ts';

/** By task id, the id under which each matching task was added. */
type Matches = Map<string, string | undefined>;

/** Matches every front matter that has an `id` key, and little else. */
const ID_KEY_PATTERN = /\bid\W*:/i;

interface TaskNames {
  id: string;
  externalId?: string;
  originalId?: string;
}

const getAliasCache = defineCache((queue) => ({
  timer: new RescanTimer(queue),
  /** Of the aliases and their unfinished matches. While it stays the same, none of those has finished. */
  signature: '',
  matchesByKey: new Map<string, Matches>(),
  /** The finished files that a search has read, by path. */
  finishedFiles: new Map<string, { names: TaskNames; ctimeMs?: number }>(),
}));

/** Returns the ids that each of `aliases` matches. */
export function findTasksByAlias(
  queue: QueueContext,
  unfinishedTasks: Task[],
  aliases: string[],
): Map<string, string[]> {
  const cache = getAliasCache(queue);
  const matchesByKey = new Map<string, Matches>(aliases.map((alias) => [toAliasKey(alias), new Map()]));
  for (const task of unfinishedTasks) addMatches(matchesByKey, getTaskNames(task));
  const signature = JSON.stringify([...matchesByKey].map(([key, matches]) => [key, ...matches]));
  const searchAndCacheMatches = (): void => {
    searchFinishedTasks(queue, matchesByKey);
    Object.assign(cache, { signature, matchesByKey });
  };
  if (cache.timer.isDue(TERMINAL_LOCATIONS)) {
    cache.timer.runRescan(() => {
      for (const [path, { ctimeMs }] of cache.finishedFiles)
        if (lstatIfExists(path)?.ctimeMs !== ctimeMs) cache.finishedFiles.delete(path);
      searchAndCacheMatches();
    });
  } else if (signature !== cache.signature) searchAndCacheMatches();
  return new Map(
    aliases.map((alias) => {
      const matches: Matches = cache.matchesByKey.get(toAliasKey(alias)) ?? new Map();
      // A copy that was renamed because another took its id does not make the alias ambiguous.
      const current = [...matches].filter(([id, originalId = id]) => originalId === id || !matches.has(originalId));
      return [alias, current.map(([id]) => id).sort()];
    }),
  );
}

/** All of done/ is read only if its likely files leave an alias unmatched. */
function searchFinishedTasks(queue: QueueContext, matchesByKey: Map<string, Matches>): void {
  const keyLengths = [...new Set(matchesByKey.keys().map(({ length }) => length))];
  const startsWithAlias = (id: string): boolean => {
    const name = `${id.normalize().toLowerCase()} `;
    return keyLengths.some((length) => /[-_ .]/.test(name.charAt(length)) && matchesByKey.has(name.slice(0, length)));
  };
  const files = TERMINAL_LOCATIONS.flatMap((location) =>
    listTaskIds(queue.root, location).map((id) => ({ location, id })),
  );
  const { likely = [], other = [] } = Object.groupBy(files, ({ id }) => (startsWithAlias(id) ? 'likely' : 'other'));
  for (const { location, id } of likely) addMatches(matchesByKey, readFinishedNames(queue, location, id));
  if (matchesByKey.values().some((matches) => matches.size === 0))
    for (const { location, id } of other) addMatches(matchesByKey, readFinishedNames(queue, location, id));
}

/** Parses only a file that may have an `id` key. */
function readFinishedNames(queue: QueueContext, location: TaskLocation, id: string): TaskNames {
  const path = getTaskPath(queue.root, location, id);
  return getAliasCache(queue).finishedFiles.getOrInsertComputed(path, () => {
    const ctimeMs = lstatIfExists(path)?.ctimeMs;
    const text = ignoreSystemError(() => readFileBytes(path, READ_WINDOW_BYTES))?.toString('latin1') ?? '';
    const task = ID_KEY_PATTERN.test(text) ? readTask(queue, location, id, 'partial') : undefined;
    // A slice of a string would keep the text of the file in memory.
    return { names: task ? structuredClone(getTaskNames(task)) : { id }, ctimeMs };
  }).names;
}

function getTaskNames({ id, metadata, trail }: Task): TaskNames {
  return { id, externalId: metadata.externalId, originalId: trail[0]?.id };
}

function addMatches(matchesByKey: Map<string, Matches>, { id, externalId, originalId }: TaskNames): void {
  for (const name of externalId ? [id, externalId] : [id]) matchesByKey.get(toAliasKey(name))?.set(id, originalId);
}

/** Reduces a link to the name of its file, and ignores letter case and a leading `#`. */
function toAliasKey(name: string): string {
  const [target] = name.startsWith('[') ? getLinkTargets(name) : [];
  return (target === undefined ? name.replace(/^#/, '') : basename(target, '.md')).normalize().toLowerCase();
}
