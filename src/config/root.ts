import { readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { ignoreNotFound, ignoreSystemError, TmuxqError } from '../system/errors.ts';
import { isInside, lstatIfExists } from '../system/files.ts';
import { hasWholeSecondTimes, registerSshfsRoot } from '../system/sshfs.ts';

export const STATE_DIRECTORIES = ['queue', 'active', 'done'] as const;
export const WORKTREES_DIRECTORY = '.worktrees';
/** In the project's git directory: the empty repository that protects the state directories from `git clean`. */
export const GUARD_REPOSITORY = 'tmuxq-guard';

/** Returns the real path of the root: `givenPath`, else `$TMUXQ_ROOT`, else the nearest one upward. */
export function findRoot(givenPath?: string): string {
  const requestedPath = givenPath || process.env.TMUXQ_ROOT;
  // A named root may lack one state directory for a moment, while the user deletes and recreates it.
  const found = requestedPath
    ? findRootAt(resolve(requestedPath), STATE_DIRECTORIES.length - 1)
    : searchUpward(process.cwd());
  if (!found) throw createMissingRootError(requestedPath);
  const root = realpathSync.native(found);
  assertUsableStateDirectories(root);
  return root;
}

function createMissingRootError(requestedPath?: string): TmuxqError {
  const deletedRoot = findDeletedRoot(resolve(requestedPath || '.'));
  if (deletedRoot) {
    const problem = `state directories of ${deletedRoot} were deleted with their tasks, as git clean -xff does`;
    return new TmuxqError('invalid-root', problem, `run: tmuxq init ${deletedRoot}`);
  }
  if (requestedPath)
    return new TmuxqError(
      'invalid-root',
      `${requestedPath} does not hold queue/, active/ and done/`,
      `run: tmuxq init ${requestedPath}`,
    );
  return new TmuxqError(
    'invalid-root',
    'no queue/, active/ and done/ in this directory or above it',
    'run: tmuxq init',
  );
}

/** Finds a root whose state directories were deleted, from the rules that remain in `.git/info/exclude`. */
function findDeletedRoot(start: string): string | undefined {
  const checkout = findCheckout(start);
  if (!checkout || !lstatIfExists(join(checkout, '.git', GUARD_REPOSITORY))) return undefined;
  const rules = ignoreNotFound(() => readFileSync(join(checkout, '.git/info/exclude'), 'utf8')) ?? '';
  const roots = [...rules.matchAll(/^\/(.*)active\/$/gm)].map(([, path = '']) => resolve(checkout, path));
  return roots.find(
    (root) => isInside(getProjectDirectory(root), start) && !findRootAt(root, STATE_DIRECTORIES.length),
  );
}

/** Returns the agents' default working directory: the root, or the parent of a `.tmuxq` root. */
export function getProjectDirectory(root: string): string {
  return basename(root) === '.tmuxq' ? dirname(root) : root;
}

function findRootAt(directory: string, minDirectoryCount: number): string | undefined {
  return [directory, join(directory, '.tmuxq')].find(
    (root) =>
      STATE_DIRECTORIES.filter((name) => lstatIfExists(join(root, name))?.isFile() === false).length >=
      minDirectoryCount,
  );
}

/** Returns `start` and each directory above it, nearest first. */
export function listAncestors(start: string): string[] {
  return start === dirname(start) ? [start] : [start, ...listAncestors(dirname(start))];
}

/** Returns the top directory of the git checkout that contains `start`. */
export function findCheckout(start: string): string | undefined {
  // git ignores a `.git` directory that is unreadable or empty, as Codex's sandbox can leave one.
  const isGitEntry = (path: string): unknown =>
    lstatIfExists(path)?.isDirectory() === false || ignoreSystemError(() => lstatIfExists(join(path, 'HEAD')));
  return listAncestors(start).find((directory) => isGitEntry(join(directory, '.git')));
}

function searchUpward(start: string): string | undefined {
  for (const directory of listAncestors(start)) {
    const root = findMainRoot(directory) ?? findRootAt(directory, STATE_DIRECTORIES.length);
    if (root) return root;
  }
  return undefined;
}

/** In a linked git worktree, returns the main checkout's root that corresponds to `directory`, unless `init` made one here. */
export function findMainRoot(directory: string): string | undefined {
  const checkout = findCheckout(directory);
  const mainCheckout = checkout && findMainCheckout(checkout);
  const localRoot = mainCheckout && findRootAt(directory, STATE_DIRECTORIES.length);
  if (!mainCheckout || (localRoot && lstatIfExists(join(localRoot, 'queue/.git')))) return undefined;
  return findRootAt(join(mainCheckout, relative(checkout, directory)), STATE_DIRECTORIES.length);
}

/** A linked worktree's `.git` is a file that points into the main checkout's. */
function findMainCheckout(checkout: string): string | undefined {
  const link = join(checkout, '.git');
  if (!lstatIfExists(link)?.isFile()) return undefined;
  const mainCheckout = /^gitdir: (.*)\/\.git\/worktrees\/[^/]+$/m.exec(readFileSync(link, 'utf8'))?.[1];
  return mainCheckout && resolve(checkout, mainCheckout);
}

function assertUsableStateDirectories(root: string): void {
  const devices = new Set<number>();
  for (const name of STATE_DIRECTORIES) {
    const stat = lstatIfExists(join(root, name));
    if (stat?.isSymbolicLink()) {
      throw new TmuxqError(
        'invalid-root',
        `${join(root, name)} is a symlink, which tmuxq never follows`,
        'make it a real directory',
      );
    }
    if (stat) devices.add(stat.dev);
    // The times rule out sshfs for a local root, at no cost.
    if (stat && name === 'active' && hasWholeSecondTimes(stat)) registerSshfsRoot(root);
  }
  if (devices.size > 1) throw createSplitRootError(root);
}

export function createSplitRootError(root: string, cause?: unknown): TmuxqError {
  const problem = `${root} is split over two filesystems or mounts, so a task cannot move by rename`;
  return new TmuxqError('invalid-root', problem, 'put queue/, active/ and done/ on one', { cause });
}
