/*
 * `git clean -xfd` and `git stash --all` delete ignored files, but skip a directory that is a repository of its own. So
 * each state directory gets a `.git` file that points to one empty repository. That repository is inside the project's
 * git directory, where a sandboxed agent cannot configure it, and without which the `.git` files have no effect.
 */

import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import {
  findCheckout,
  GUARD_REPOSITORY,
  getProjectDirectory,
  STATE_DIRECTORIES,
  WORKTREES_DIRECTORY,
} from '../config/root.ts';
import { ignoreNotFound } from '../system/errors.ts';
import { lstatIfExists, readTextFile } from '../system/files.ts';
import { listFromGit } from '../system/git.ts';
import { findRepository, readGitFile, writeGitFile } from './repository.ts';

const GUARDED_DIRECTORIES = [...STATE_DIRECTORIES, WORKTREES_DIRECTORY];

/** Returns the rules for `info/exclude`, without which `git add -A` fails on a repository that has no commit. */
export function listGuardPatterns(checkoutPath: string, root: string): string[] {
  return GUARDED_DIRECTORIES.map(
    (name) => `/${relative(checkoutPath, join(root, name)).replace(/[[\]*?\\]/g, '\\$&')}/`,
  );
}

/** Protects the tasks and worktrees of `root` from git. Outside a repository it does nothing. */
export async function protectRoot(root: string): Promise<void> {
  const repository = findCheckout(getProjectDirectory(root)) && (await findRepository(root).catch(() => undefined));
  if (!repository) return;
  const guardPath = join(repository.commonDirectory, GUARD_REPOSITORY);
  for (const name of ['objects', 'refs', '../info']) mkdirSync(join(guardPath, name), { recursive: true });
  writeFileSync(join(guardPath, 'HEAD'), 'ref: refs/heads/unused\n');
  const excludePath = join(repository.commonDirectory, 'info/exclude');
  const patterns = listGuardPatterns(repository.path, root);
  for (const [index, name] of GUARDED_DIRECTORIES.entries()) {
    const directory = join(root, name);
    if (!lstatIfExists(directory)?.isDirectory()) continue;
    // git descends into a directory in which it tracks a file, whatever that directory holds.
    const trackedFiles = await listFromGit({ path: root }, 'ls-files', '-z', '--', name);
    if (trackedFiles.length > 0 || lstatIfExists(join(directory, '.git'))?.isDirectory()) continue;
    const rules = ignoreNotFound(() => readTextFile(excludePath)) ?? '';
    const separator = /[^\n]$/.test(rules) ? '\n' : '';
    if (!rules.split('\n').includes(patterns[index] ?? ''))
      appendFileSync(excludePath, `${separator}${patterns[index]}\n`);
    if (readGitFile(directory) !== guardPath) writeGitFile(directory, relative(directory, guardPath));
  }
}
