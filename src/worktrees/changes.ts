/* Lists a worktree's uncommitted changes, and stages those that the automatic commit does not leave out. */

import { readlinkSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { isInside, lstatIfExists, resolveSymlinks } from '../system/files.ts';
import { type Checkout, listFromGit, runGit } from '../system/git.ts';
import { isOnSshfs } from '../system/sshfs.ts';
import { listIncludedFiles } from './create.ts';
import { listGuardPatterns } from './guard.ts';
import type { Repository, Worktree } from './repository.ts';
import { type WorktreeState, wasChangedBySetup } from './state.ts';
import { listIndexEntries } from './submodules.ts';

const MAX_NEW_FILE_BYTES = 50 * 1024 * 1024;
const SECRETS_FILE = /^\.env((\..+)?\.local)?$/;
export const SETUP_EXCLUSION = 'setup left it';

export interface Change {
  /** Relative to the worktree. A trailing slash marks a nested repository. */
  path: string;
  /** How the file differs from the index. `staged` means that it does not, and `overlooked` that git is told not to look. */
  state: 'staged' | 'modified' | 'deleted' | 'untracked' | 'overlooked';
  /** The path's blob in HEAD. Undefined for a new file. */
  headHash?: string;
  /** For an unmerged path, the blobs of the two sides. */
  conflictHashes?: string[];
}

/** Lists staged, unstaged and untracked changes. It does not enter submodules. */
export async function listChanges(root: string, repository: Checkout, worktree: Worktree): Promise<Change[]> {
  const changes = await queryChanges(root, repository, worktree);
  // git skips a directory that it fails to read, as during a reconnection, and still exits 0.
  if (isOnSshfs(root)) changes.push(...(await queryChanges(root, repository, worktree)));
  return [...new Map(changes.map((change) => [change.path, change])).values()];
}

/** A path may be listed more than once, and its last entry counts. */
async function queryChanges(root: string, repository: Checkout, worktree: Worktree): Promise<Change[]> {
  // The rules that protect the state directories apply in every worktree, where they would hide a new queue/worker.go.
  const unignore = listGuardPatterns(repository.path, root).map((pattern) => `--exclude=!${pattern}`);
  const [tracked, untracked, entries] = await Promise.all([
    listFromGit(worktree, 'status', '--porcelain=2', '-z', '--no-renames', '-uno', '--ignore-submodules=all'),
    listFromGit(worktree, 'ls-files', '-z', '--others', '--exclude-standard', ...unignore),
    listIndexEntries(worktree),
  ]);
  const changes = [
    ...tracked.flatMap(parseStatusLine),
    ...untracked.map((path): Change => ({ path, state: 'untracked' })),
  ];
  for (const { path, hash } of entries.filter(({ isUnchecked }) => isUnchecked)) {
    const isModified = lstatIfExists(join(worktree.path, path))?.isFile() && (await hashFile(worktree, path)) !== hash;
    if (isModified) changes.push({ path, state: 'overlooked', headHash: hash });
  }
  return changes;
}

function parseStatusLine(line: string): Change | [] {
  const fields = line.split(' ');
  const toBlob = (hash = ''): string | undefined => (/^0+$/.test(hash) ? undefined : hash);
  const state = fields[1]?.[1] === '.' ? 'staged' : fields[1]?.[1] === 'D' ? 'deleted' : 'modified';
  if (fields[0] === '1') return { path: fields.slice(8).join(' '), state, headHash: toBlob(fields[6]) };
  if (fields[0] !== 'u') return [];
  return {
    path: fields.slice(10).join(' '),
    state: 'modified',
    headHash: toBlob(fields[8]),
    conflictHashes: fields.slice(8, 10),
  };
}

/** Returns the reason for each path in `changes` that must stay off the branch. */
export async function findExclusions(
  repository: Repository,
  worktree: Worktree,
  changes: Change[],
  worktreeState: WorktreeState,
): Promise<Map<string, string>> {
  const copies = changes.length > 0 ? await listIncludedFiles(repository) : new Set();
  const findReason = ({ path, headHash, state }: Change): string | undefined => {
    if (state === 'overlooked') return 'marked assume-unchanged or skip-worktree';
    const stat = lstatIfExists(join(worktree.path, path));
    if (stat?.isSymbolicLink() && isExternalLink(worktree.path, path)) return 'a symlink that leaves the worktree';
    if (headHash || !stat) return undefined;
    // Merging such a link would delete the directory, even an ignored one.
    const hidesDirectory = stat.isSymbolicLink() && lstatIfExists(join(repository.path, path))?.isDirectory();
    if (hidesDirectory && !changes.some((other) => other.path.startsWith(`${path}/`)))
      return 'a symlink in the place of a directory of the main checkout';
    if (copies.has(path)) return 'a copy that .worktreeinclude lists';
    if (SECRETS_FILE.test(basename(path)) && !stat.isDirectory()) return 'it may hold secrets';
    return stat.size > MAX_NEW_FILE_BYTES ? `larger than ${MAX_NEW_FILE_BYTES / 1024 / 1024} MiB` : undefined;
  };
  const deletedHashes = changes
    .filter(({ path }) => !lstatIfExists(join(worktree.path, path)))
    .map(({ headHash }) => headHash);
  const exclusions = new Map<string, string>();
  for (const change of changes) {
    if (wasChangedBySetup(worktreeState, change.path, lstatIfExists(join(worktree.path, change.path)))) {
      exclusions.set(change.path, SETUP_EXCLUSION);
      continue;
    }
    const reason = findReason(change);
    // Leaving out the new name of a tracked file would commit only its deletion.
    const isRenamed =
      reason && deletedHashes.length > 0 && deletedHashes.includes(await hashFile(worktree, change.path));
    if (reason && !isRenamed) exclusions.set(change.path, reason);
  }
  return exclusions;
}

/** Unlike `git add`, `update-index` takes literal paths, also outside a sparse checkout's cone, and enters no submodule. */
export async function stageChanges(
  worktree: Worktree,
  changes: Change[],
  exclusions: Map<string, string>,
): Promise<void> {
  const included = changes.filter(({ path, state }) => state !== 'staged' && !exclusions.has(path));
  const unstaged = changes.filter(
    ({ path, state }) => state !== 'untracked' && state !== 'overlooked' && exclusions.has(path),
  );
  const runOnPaths = async (args: string[], selected: Change[], prefix = ''): Promise<void> => {
    if (selected.length > 0)
      await runGit(worktree, args, { input: selected.map(({ path }) => `${prefix}${path}\0`).join('') });
  };
  const { deleted = [], present = [] } = Object.groupBy(included, ({ state }) =>
    state === 'deleted' ? 'deleted' : 'present',
  );
  await runOnPaths(['update-index', '-z', '--force-remove', '--stdin'], deleted);
  await runOnPaths(['update-index', '-z', '--add', '--remove', '--replace', '--stdin'], present);
  await runOnPaths(['reset', '-q', '--pathspec-from-file=-', '--pathspec-file-nul'], unstaged, ':(literal)');
}

export function hashFile(worktree: Worktree, path: string): Promise<string> {
  const fullPath = join(worktree.path, path);
  if (lstatIfExists(fullPath)?.isSymbolicLink())
    return runGit(worktree, ['hash-object', '--stdin'], { input: readlinkSync(fullPath) });
  return runGit(worktree, ['hash-object', '--', path]);
}

/** An absolute link counts too, since it stops working when the worktree is removed. */
function isExternalLink(worktreePath: string, path: string): boolean {
  const link = join(worktreePath, path);
  const target = readlinkSync(link);
  const targets = [resolve(dirname(link), target), resolveSymlinks(link)];
  return isAbsolute(target) || targets.some((each) => !isInside(worktreePath, each));
}
