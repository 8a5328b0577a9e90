/* Accounts for every file in a worktree. git alone would miss some, such as a `.git` inside a tracked directory. */

import { lstatSync, readdirSync, readFileSync, readlinkSync, type Stats } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { lstatIfExists } from '../system/files.ts';
import { type Checkout, listFromGit } from '../system/git.ts';
import { listIncludedFiles } from './create.ts';
import { listGuardPatterns } from './guard.ts';
import type { Repository, Worktree } from './repository.ts';
import { type WorktreeState, wasChangedBySetup } from './state.ts';
import { GITLINK_MODE, hasUnpublishedCommit, listIndexEntries, openSubmodule } from './submodules.ts';

/** Ignored directories with these names hold only what a tool can make again. */
const CACHE_NAMES = new Set([
  ...[
    'node_modules',
    '.pnpm-store',
    '.turbo',
    '.vite',
    '.parcel-cache',
    '.next',
    '.nuxt',
    '.svelte-kit',
    '.eslintcache',
    '.cache',
  ],
  ...['__pycache__', '.pytest_cache', '.mypy_cache', '.ruff_cache', '.tox', '.venv', '.gradle', '.DS_Store'],
]);
const FILES_PER_YIELD = 500;

export interface Inventory {
  /** Modified or untracked files that are not ignored. */
  unsavedPaths: string[];
  /** Ignored files that may be someone's work. */
  ignoredPaths: string[];
  /** Returns whether the worktree, now at `path`, has the same files as when they were listed. */
  isUnchangedAt(path: string): Promise<boolean>;
}

/** Caches, what `setup` left, and unchanged copies from `.worktreeinclude` are in neither list. */
export async function takeInventory(
  repository: Repository,
  worktree: Worktree,
  state: WorktreeState,
): Promise<Inventory> {
  const unignore = listGuardPatterns(repository.path, dirname(dirname(worktree.path))).map(
    (pattern) => `--exclude=!${pattern}`,
  );
  const ignored = new Set(
    await listFromGit(
      worktree,
      'ls-files',
      '-z',
      '--others',
      '--ignored',
      '--exclude-standard',
      ...unignore,
      '--directory',
    ),
  );
  const isIgnored = (path: string): boolean =>
    ignored.has(path) || [...path.matchAll(/\//g)].some(({ index }) => ignored.has(path.slice(0, index + 1)));
  const isCache = (path: string, directory: string): boolean =>
    (CACHE_NAMES.has(basename(path)) ||
      path.endsWith('.tsbuildinfo') ||
      lstatIfExists(join(directory, path, 'CACHEDIR.TAG')) !== undefined) &&
    (isIgnored(path) || isIgnored(`${path}/`));
  const files = await listFiles(worktree.path, isCache);
  const [{ saved, modified }, copies] = await Promise.all([
    classifyTrackedFiles(repository, worktree),
    listIncludedFiles(repository),
  ]);
  const isFromSetup = (path: string): boolean => wasChangedBySetup(state, path, files.get(path));
  const isUnchangedCopy = (path: string): boolean =>
    copies.has(path) && hasSameContent(join(worktree.path, path), join(repository.path, path));
  const untracked = [...files.keys()].filter(
    (path) => !saved.has(path) && !isFromSetup(path) && !isUnchangedCopy(path),
  );
  const fingerprint = (listing: Map<string, Stats>): string =>
    [...listing].map(([path, { ctimeMs, size }]) => `${path}\0${ctimeMs}\0${size}`).join('\0');
  return {
    unsavedPaths: [...modified.filter((path) => !isFromSetup(path)), ...untracked.filter((path) => !isIgnored(path))],
    ignoredPaths: untracked.filter(isIgnored),
    isUnchangedAt: async (path) => fingerprint(await listFiles(path, isCache)) === fingerprint(files),
  };
}

/** Divides the tracked paths, in submodules too, into those that a commit holds as they are and the others. */
async function classifyTrackedFiles(
  main: Checkout,
  worktree: Worktree,
): Promise<{ saved: Set<string>; modified: string[] }> {
  const [entries, status] = await Promise.all([
    listIndexEntries(worktree),
    listFromGit(worktree, 'status', '--porcelain', '-z', '--no-renames', '-uno', '--ignore-submodules=all'),
  ]);
  const saved = new Set(['.git', ...entries.flatMap(({ path, isUnchecked }) => (isUnchecked ? [] : path))]);
  const modified = status.map((line) => line.slice(3));
  for (const { path } of entries.filter(({ mode }) => mode === GITLINK_MODE)) {
    const submodule = await openSubmodule(main, worktree, path);
    if (!submodule) continue;
    if (await hasUnpublishedCommit(main, submodule, path)) modified.push(path);
    const inner = await classifyTrackedFiles({ path: join(main.path, path) }, submodule);
    for (const file of inner.saved) saved.add(`${path}/${file}`);
    modified.push(...inner.modified.map((file) => `${path}/${file}`));
  }
  return { saved, modified };
}

/** Lists everything below `directory` but directories, in slices that keep the event loop responsive. */
async function listFiles(
  directory: string,
  isSkipped: (path: string, directory: string) => boolean,
): Promise<Map<string, Stats>> {
  const files = new Map<string, Stats>();
  const prefixes = [''];
  for (const prefix of prefixes) {
    for (const name of readdirSync(join(directory, prefix))) {
      const path = prefix + name;
      const stat = lstatSync(join(directory, path));
      if ((stat.isDirectory() || name[0] === '.' || name.endsWith('.tsbuildinfo')) && isSkipped(path, directory))
        continue;
      if (stat.isDirectory()) prefixes.push(`${path}/`);
      else if (files.set(path, stat).size % FILES_PER_YIELD === 0) await yieldToEventLoop();
    }
  }
  return files;
}

function hasSameContent(firstPath: string, secondPath: string): boolean {
  const [first, second] = [firstPath, secondPath].map(lstatIfExists);
  if (first?.isSymbolicLink() && second?.isSymbolicLink()) return readlinkSync(firstPath) === readlinkSync(secondPath);
  return !!first?.isFile() && first.size === second?.size && readFileSync(firstPath).equals(readFileSync(secondPath));
}
