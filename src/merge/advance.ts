/* The only code that changes the user's branch and checkout. It never stashes, resets, switches or overwrites. */

import { dirname, join } from 'node:path';
import { getErrorMessage, ignoreNotFound } from '../system/errors.ts';
import { flushPath, listDirectory, lstatIfExists, readTextFile, resolveSymlinks } from '../system/files.ts';
import { type Checkout, listFromGit, readSafeSettings, runGit } from '../system/git.ts';
import { formatPaths } from '../worktrees/obstacles.ts';
import { findGitDirectory, isAncestor, type Repository, resolveCommit } from '../worktrees/repository.ts';

/** `git worktree list` does not name the branch of a worktree that is rebasing or bisecting it. */
const OPERATION_FILES = {
  'rebase-merge/head-name': 'rebased',
  'rebase-apply/head-name': 'rebased',
  BISECT_START: 'bisected',
};
const PAUSE_FILES = ['MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REVERT_HEAD'];

export type AdvanceOutcome = { type: 'advanced' | 'moved' } | { type: 'prevented'; cause: string };

/** Returns the checkout that has the branch `name` checked out. */
export async function findBranchCheckout(repository: Repository, name: string): Promise<Checkout | undefined> {
  const records = (await runGit(repository, ['worktree', 'list', '--porcelain', '-z']))
    .split('\0\0')
    .map((record) => record.split('\0'));
  const path = records.find((fields) => fields.includes(`branch refs/heads/${name}`))?.[0]?.replace('worktree ', '');
  if (!path || !lstatIfExists(path)) return undefined;
  return {
    path,
    gitDirectory: findGitDirectory(repository, resolveSymlinks(path)),
    settings: await readSafeSettings(repository, path),
  };
}

/** Returns why the branch `name` must not move now. A `git rebase --abort` would undo the move. */
export function findTargetOperation({ commonDirectory }: Repository, name: string): string | undefined {
  const gitDirectories = [
    commonDirectory,
    ...listDirectory(join(commonDirectory, 'worktrees')).map((entry) => join(entry.parentPath, entry.name)),
  ];
  const namesTarget = (path: string): boolean =>
    ignoreNotFound(() => readTextFile(path))
      ?.trim()
      .replace(/^(ref: )?refs\/heads\//, '') === name;
  const operation = Object.entries(OPERATION_FILES).find(([file]) =>
    gitDirectories.some((directory) => namesTarget(join(directory, file))),
  );
  if (operation) return `${name} is being ${operation[1]}`;
  const isPaused = (directory: string): boolean => PAUSE_FILES.some((file) => lstatIfExists(join(directory, file)));
  const hasPausedCheckout = gitDirectories.some(
    (directory) => isPaused(directory) && namesTarget(join(directory, 'HEAD')),
  );
  return hasPausedCheckout ? `a merge, cherry-pick or revert on ${name} is unfinished` : undefined;
}

/** Returns a function that names the user's files which a change from one commit to another would overwrite. */
export async function createOverwriteFinder(
  repository: Repository,
  name: string,
): Promise<(from: string, to: string) => Promise<string | undefined>> {
  const checkout = await findBranchCheckout(repository, name);
  if (!checkout) return async () => undefined;
  const status = await listFromGit(
    checkout,
    'status',
    '--porcelain',
    '-z',
    '--no-renames',
    '-uno',
    '--ignore-submodules=all',
  );
  const modified = new Set(status.map((line) => line.slice(3)));
  return async (from, to) => {
    const fields = await listFromGit(repository, 'diff-tree', '-z', '-r', '--name-status', from, to);
    const changes = new Map(
      fields.flatMap((kind, index) => (index % 2 === 0 ? [[fields[index + 1] ?? '', kind]] : [])),
    );
    // A new path collides with any file at that path or above it, unless the change deletes that file.
    const isOccupied = (path: string): boolean => {
      const prefixes = path.split('/').map((_, index, names) => names.slice(0, index + 1).join('/'));
      const file = prefixes.find((prefix) => !lstatIfExists(join(checkout.path, prefix))?.isDirectory());
      return file !== undefined && changes.get(file) !== 'D' && lstatIfExists(join(checkout.path, file)) !== undefined;
    };
    const paths = [...changes].flatMap(([path, kind]) =>
      modified.has(path) || (kind === 'A' && isOccupied(path)) ? path : [],
    );
    return paths.length > 0
      ? `it would overwrite your uncommitted ${formatPaths(paths)} in ${checkout.path}; commit or move that`
      : undefined;
  };
}

/** Moves the branch `name` from `from` to its descendant `to`, unless it is no longer at `from`. */
export async function advanceTarget(
  repository: Repository,
  name: string,
  from: string,
  to: string,
): Promise<AdvanceOutcome> {
  const ref = `refs/heads/${name}`;
  const checkout = await findBranchCheckout(repository, name);
  if ((await resolveCommit(repository, ref)) !== from) return { type: 'moved' };
  const operation = findTargetOperation(repository, name);
  if (operation) return { type: 'prevented', cause: operation };
  // git writes the files before it locks the branch, so with a stale lock it would change only the files.
  const headLock = join(checkout?.gitDirectory ?? repository.commonDirectory, 'HEAD.lock');
  const lock = checkout && [join(repository.commonDirectory, `${ref}.lock`), headLock].find(lstatIfExists);
  if (lock) return { type: 'prevented', cause: `${lock} exists; delete it if no git command is running` };
  const error = await (checkout
    ? fastForwardCheckout(checkout, ref, to)
    : updateBranch(repository, name, from, to)
  ).then(() => undefined, getErrorMessage);
  // The branch is the evidence, whatever git reported.
  if (await isAncestor(repository, to, ref)) {
    for (const path of [ref, dirname(ref)]) flushPath(join(repository.commonDirectory, path));
    return { type: 'advanced' };
  }
  const hasSwitched = (await findBranchCheckout(repository, name))?.path !== checkout?.path;
  return error && !hasSwitched && (await resolveCommit(repository, ref)) === from
    ? { type: 'prevented', cause: error }
    : { type: 'moved' };
}

/** git runs detached, so that a kill of tmuxq cannot stop it between the files and the branch. */
async function fastForwardCheckout(checkout: Checkout, ref: string, to: string): Promise<void> {
  const flags = [
    '--quiet',
    '--ff-only',
    '--no-overwrite-ignore',
    '--no-autostash',
    '--no-squash',
    '--no-verify-signatures',
  ];
  await runGit(checkout, ['merge', ...flags, to], { isDetached: true });
  if ((await isAncestor(checkout, to, ref)) || (await resolveCommit(checkout, 'HEAD')) !== to) return;
  // The user switched branch just before the merge, which therefore moved that branch. `--keep` spares their edits.
  await runGit(checkout, ['reset', '--quiet', '--keep', 'ORIG_HEAD'], { isDetached: true });
}

async function updateBranch(repository: Repository, name: string, from: string, to: string): Promise<void> {
  await runGit(repository, ['update-ref', '-m', 'tmuxq merge', `refs/heads/${name}`, to, from], { isDetached: true });
  // If the user switched to the branch just before the update, their files are still those of `from`.
  const checkout = await findBranchCheckout(repository, name);
  if (checkout) await runGit(checkout, ['read-tree', '-m', '-u', from, to], { isDetached: true });
}
