/* Locates the project's repository, and a task's branch and worktree in it. */

import { realpathSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import { isValidBranchName } from '../config/team.ts';
import { hasErrorCode, ignoreNotFound, TmuxqError } from '../system/errors.ts';
import { ensureDirectory, listDirectory, lstatIfExists, readTextFile } from '../system/files.ts';
import { type Checkout, readSafeSettings, runGit, tryRunGit } from '../system/git.ts';
import { type LockOptions, withLock } from '../system/lock.ts';
import { toSlug } from '../task/id.ts';
import { SCRATCH_DIRECTORY } from './scratch-directory.ts';

export interface Repository extends Checkout {
  commonDirectory: string;
}

export interface Worktree extends Checkout {
  gitDirectory: string;
}

export const BRANCH_PREFIX = 'tmuxq/';
/** Names the worktree in which `check` runs. No task can have this id. */
export const CHECK_WORKTREE_ID = '.merge';
/** The holder of a worktree's lock may be running `setup`. */
const LOCK_TIMEOUT_MS = 45 * 60_000;

export function getBranchName(id: string): string {
  if (isValidBranchName(BRANCH_PREFIX + id) && Buffer.byteLength(id) < 200) return BRANCH_PREFIX + id;
  return `${BRANCH_PREFIX}${toSlug(id)}-${process.getBuiltinModule('node:crypto').hash('sha1', id).slice(0, 8)}`;
}

export function getBranchRef(id: string): string {
  return `refs/heads/${getBranchName(id)}`;
}

export function resolveCommit(checkout: Checkout, revision: string): Promise<string | undefined> {
  return tryRunGit(checkout, 'rev-parse', '--verify', '-q', `${revision}^{commit}`);
}

export async function isAncestor(checkout: Checkout, ancestor: string, descendant: string): Promise<boolean> {
  return (await tryRunGit(checkout, 'merge-base', '--is-ancestor', ancestor, descendant)) !== undefined;
}

export async function findRepository(root: string): Promise<Repository> {
  const project = getProjectDirectory(root);
  try {
    const output = await runGit({ path: project }, ['rev-parse', '--show-toplevel', '--git-common-dir']);
    const [path = '', commonDirectory = ''] = output.split('\n');
    return { path, commonDirectory: realpathSync.native(resolve(project, commonDirectory)) };
  } catch (error) {
    if (!hasErrorCode(error, 'git-no-repository')) throw error;
    throw new TmuxqError(
      'worktree',
      `${project} is not in a git repository`,
      `run git init and commit, or set worktree: false`,
    );
  }
}

/** The hook, the dispatcher, `work` and `wait` all change worktrees, so each does it under the task's lock. */
export function withWorktreeLock<T>(
  root: string,
  id: string,
  action: () => Promise<T>,
  { timeoutMs = LOCK_TIMEOUT_MS, signal }: LockOptions = {},
): Promise<T> {
  ensureDirectory(root, SCRATCH_DIRECTORY);
  const ignorePath = join(root, WORKTREES_DIRECTORY, '.gitignore');
  if (!lstatIfExists(ignorePath)?.size) writeFileSync(ignorePath, '*\n');
  return withLock(join(root, SCRATCH_DIRECTORY), id, action, { timeoutMs, signal });
}

/** Returns the worktree at `path`, after repairing its links if the project has been moved or copied. */
export async function findWorktree(repository: Repository, path: string): Promise<Worktree | undefined> {
  const gitDirectory =
    lstatIfExists(path)?.isDirectory() && (findGitDirectory(repository, path) ?? relink(repository, path));
  return gitDirectory ? { path, gitDirectory, settings: await readSafeSettings(repository, path) } : undefined;
}

export async function requireWorktree(repository: Repository, path: string): Promise<Worktree> {
  const worktree = await findWorktree(repository, path);
  if (worktree) return worktree;
  throw new TmuxqError(
    'worktree',
    `git does not know ${path} as a worktree`,
    `run git worktree repair on it, or move it away`,
  );
}

/** Searches the repository's records, since an agent can rewrite the worktree's own `.git` file. */
export function findGitDirectory({ commonDirectory }: Repository, path: string): string | undefined {
  return listDirectory(join(commonDirectory, 'worktrees'))
    .map(({ name }) => join(commonDirectory, 'worktrees', name))
    .find((gitDirectory) => readRecordedPath(gitDirectory) === path);
}

/** Returns the directory that the `.git` file in `checkoutPath` points to. */
export function readGitFile(checkoutPath: string): string | undefined {
  const path = join(checkoutPath, '.git');
  const target = lstatIfExists(path)?.isFile() ? /^gitdir: (.*)/.exec(readTextFile(path))?.[1] : undefined;
  return target && resolveRealPath(checkoutPath, target);
}

/** Replaces the `.git` file without following a symlink in its place. */
export function writeGitFile(checkoutPath: string, target: string): void {
  rmSync(join(checkoutPath, '.git'), { force: true });
  writeFileSync(join(checkoutPath, '.git'), `gitdir: ${target}\n`, { flag: 'wx' });
}

/** Records in the repository that the worktree of `gitDirectory` is now at `path`. */
export function recordWorktreePath(gitDirectory: string, path: string): void {
  writeFileSync(join(gitDirectory, 'gitdir'), `${path}/.git\n`);
}

function readRecordedPath(gitDirectory: string): string | undefined {
  const link = ignoreNotFound(() => readTextFile(join(gitDirectory, 'gitdir')).replace(/\n$/, ''));
  return link && resolveRealPath(gitDirectory, dirname(link));
}

function resolveRealPath(base: string, path: string): string {
  return ignoreNotFound(() => realpathSync.native(resolve(base, path))) ?? resolve(base, path);
}

/**
 * Links a moved or copied worktree to this repository's record of it. `git worktree repair` is not used, because in
 * a copy of the project it follows the `.git` file to the original repository and changes that one.
 */
function relink({ commonDirectory }: Repository, path: string): string | undefined {
  const name = basename(readGitFile(path) ?? '');
  const gitDirectory = join(commonDirectory, 'worktrees', name);
  const recorded = name && readRecordedPath(gitDirectory);
  // The record must be for the same task, and must not belong to another live worktree of this repository.
  if (!recorded || basename(recorded) !== basename(path) || readGitFile(recorded) === gitDirectory) return undefined;
  writeGitFile(path, gitDirectory);
  recordWorktreePath(gitDirectory, path);
  return gitDirectory;
}

/** Returns undefined for a detached HEAD. */
export function readHeadRef(checkout: Checkout): Promise<string | undefined> {
  return tryRunGit(checkout, 'symbolic-ref', '-q', 'HEAD');
}

/** Returns the commits that an unfinished merge brings in. */
export function readMergeHeads({ gitDirectory }: Worktree): string[] {
  return ignoreNotFound(() => readTextFile(join(gitDirectory, 'MERGE_HEAD')))?.match(/^[\da-f]+$/gm) ?? [];
}

/** Returns the history of the worktree's HEAD, oldest first. */
export function readReflog({ gitDirectory }: Worktree): { commit: string; message: string }[] {
  const text = ignoreNotFound(() => readTextFile(join(gitDirectory, 'logs/HEAD'))) ?? '';
  return [...text.matchAll(/^\w+ (\w+) .*?\t(.*)$/gm)].map(([, commit = '', message = '']) => ({ commit, message }));
}

/** Returns whether a commit other than a merge was made in `worktree`. */
export function hasOwnCommit(worktree: Worktree): boolean {
  return readReflog(worktree).some(({ message }) => /^(commit|cherry-pick|revert|am)\b/.test(message));
}
