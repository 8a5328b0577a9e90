/* A worktree is built in a scratch directory and renamed, so that at its own path it is complete or absent. */

import { renameSync, rmdirSync } from 'node:fs';
import { cp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { getWorktreePath } from '../queue/work-directory.ts';
import { ignoreNotFound } from '../system/errors.ts';
import { listDirectory, lstatIfExists } from '../system/files.ts';
import { listFromGit, readSafeSettings, runGit } from '../system/git.ts';
import { releasePorts } from './ports.ts';
import {
  CHECK_WORKTREE_ID,
  findGitDirectory,
  getBranchName,
  getBranchRef,
  isAncestor,
  type Repository,
  recordWorktreePath,
  requireWorktree,
  resolveCommit,
  type Worktree,
} from './repository.ts';
import { SCRATCH_DIRECTORY } from './scratch-directory.ts';
import { revertSetupChanges } from './setup-changes.ts';
import { removeWorktreeState, updateWorktreeState } from './state.ts';
import { checkOutSubmodules, hasGitlinkChange } from './submodules.ts';

/** Creates the worktree of task `id`. An existing branch is continued, unless `start` contains all of its commits. */
export async function createWorktree(
  root: string,
  repository: Repository,
  id: string,
  start: string,
): Promise<Worktree> {
  const path = getWorktreePath(root, id);
  if (listDirectory(path).length > 0) return requireWorktree(repository, path);
  ignoreNotFound(() => rmdirSync(path));
  const scratchPath = await removePartialWorktree(root, repository, id);
  const branch = id === CHECK_WORKTREE_ID ? undefined : getBranchName(id);
  const tip = branch && (await resolveCommit(repository, getBranchRef(id)));
  const isNewBranch = !tip || (await isAncestor(repository, tip, start));
  // `tip` is also undefined after a read error. This then fails, where `-B` would discard the branch's commits.
  if (branch && !tip) await runGit(repository, ['branch', '--quiet', branch, start]);
  const args =
    branch && !isNewBranch ? [scratchPath, branch] : [...(branch ? ['-B', branch] : ['--detach']), scratchPath, start];
  // With 0, git writes the files with one process for each core.
  const settings = [...(await readSafeSettings(repository, scratchPath)), 'checkout.workers=0'];
  await runGit({ ...repository, settings }, ['worktree', 'add', '--quiet', ...args]);
  const worktree = await requireWorktree(repository, scratchPath);
  await checkOutSubmodules(repository, worktree, path);
  await copyIncludedFiles(repository, scratchPath);
  if (branch) updateWorktreeState(root, id, { unclaimed: { start, isNewBranch } });
  // `git worktree move` refuses a worktree with submodules.
  renameSync(scratchPath, path);
  recordWorktreePath(worktree.gitDirectory, path);
  return requireWorktree(repository, path);
}

/** Moves the worktree of task `id` and its branch to `commit`. False if a submodule or someone's change prevents it. */
export async function moveWorktree(worktree: Worktree, id: string, commit: string): Promise<boolean> {
  if (await hasGitlinkChange(worktree, 'HEAD', commit)) return false;
  await revertSetupChanges(worktree, commit);
  // git runs detached, so that a kill of tmuxq cannot stop it between the files and the branch.
  const moved = runGit(worktree, ['checkout', '--quiet', '-B', getBranchName(id), commit], { isDetached: true });
  return moved.then(
    () => true,
    () => false,
  );
}

/**
 * For a task with nothing at its worktree's path: deletes its scratch directory, in which no agent ever works,
 * git's records of either path, and its state and ports. Returns the scratch path.
 */
export async function removePartialWorktree(root: string, repository: Repository, id: string): Promise<string> {
  const scratchPath = join(root, SCRATCH_DIRECTORY, id);
  const gitDirectories = [getWorktreePath(root, id), scratchPath].flatMap(
    (path) => findGitDirectory(repository, path) ?? [],
  );
  for (const path of [...gitDirectories, scratchPath]) await rm(path, { recursive: true, force: true });
  removeWorktreeState(root, id);
  releasePorts(root, id);
  return scratchPath;
}

export async function copyIncludedFiles(repository: Repository, worktreePath: string): Promise<void> {
  for (const file of await listIncludedFiles(repository))
    await cp(join(repository.path, file), join(worktreePath, file), { force: false, verbatimSymlinks: true });
}

/** Returns the ignored files of the main checkout that `.worktreeinclude` lists. */
export async function listIncludedFiles(repository: Repository): Promise<Set<string>> {
  if (!lstatIfExists(join(repository.path, '.worktreeinclude'))?.isFile()) return new Set();
  const [listed = [], ignored] = await Promise.all(
    ['--exclude-from=.worktreeinclude', '--exclude-standard'].map((rules) =>
      listFromGit(repository, 'ls-files', '-z', '--others', '--ignored', rules),
    ),
  );
  // A trailing slash marks another checkout, such as a task's worktree.
  return new Set(listed.filter((file) => !file.endsWith('/'))).intersection(new Set(ignored));
}
