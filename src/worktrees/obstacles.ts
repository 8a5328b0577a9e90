/* Finds what keeps a worktree's content off its branch. Each message names the paths and the remedy, for the builder. */

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ignoreNotFound } from '../system/errors.ts';
import { lstatIfExists, readTextFile } from '../system/files.ts';
import { listFromGit, runGit, tryRunGit } from '../system/git.ts';
import { type Change, hashFile } from './changes.ts';
import {
  getBranchName,
  getBranchRef,
  isAncestor,
  readHeadRef,
  readReflog,
  resolveCommit,
  type Worktree,
} from './repository.ts';
import { GITLINK_MODE } from './submodules.ts';

const MARKER_PATTERN = /^(<{7,}|>{7,}) /gm;
const MAX_LISTED_PATHS = 20;
const MAX_SCANNED_BYTES = 16 * 1024 * 1024;
/** The git command that each state file or directory belongs to. A merge is absent, since tmuxq can conclude it. */
const OPERATIONS = {
  'rebase-merge': 'rebase',
  'rebase-apply/applying': 'am',
  'rebase-apply': 'rebase',
  REVERT_HEAD: 'revert',
  CHERRY_PICK_HEAD: 'cherry-pick',
  sequencer: 'cherry-pick',
};
/** The reflog message of a commit that concluded a conflicted operation. */
const CONFLICT_RESOLUTION =
  /^(commit \((merge|cherry-pick)\)|commit: (Revert "|Squashed commit)|(rebase|pull).*\(continue\))/;

export function formatPaths(paths: string[]): string {
  const more = paths.length > MAX_LISTED_PATHS ? ` and ${paths.length - MAX_LISTED_PATHS} more` : '';
  return paths.slice(0, MAX_LISTED_PATHS).join(', ') + more;
}

export async function findUnfinishedOperation(worktree: Worktree): Promise<string | undefined> {
  if (lstatIfExists(join(worktree.gitDirectory, 'BISECT_LOG')))
    return 'A git bisect is in progress. End it with: git bisect reset';
  const command = Object.entries(OPERATIONS).find(([name]) => lstatIfExists(join(worktree.gitDirectory, name)))?.[1];
  if (!command) return undefined;
  const unmerged = await listUnmergedPaths(worktree);
  const conflicts = unmerged.length > 0 ? `, with conflicts in ${formatPaths(unmerged)}` : '';
  return `A git ${command} is unfinished${conflicts}. Finish it with git ${command} --continue, or undo it with git ${command} --abort.`;
}

export async function listUnmergedPaths(worktree: Worktree): Promise<string[]> {
  const entries = await listFromGit(worktree, 'ls-files', '-z', '--unmerged');
  return [...new Set(entries.map((line) => line.replace(/^.*?\t/, '')))];
}

export function countMarkersInFile(worktree: Worktree, path: string): number {
  const stat = lstatIfExists(join(worktree.path, path));
  const isScanned = stat?.isFile() && stat.size <= MAX_SCANNED_BYTES;
  return isScanned ? countMarkers(readFileSync(join(worktree.path, path), 'latin1')) : 0;
}

function countMarkers(text = ''): number {
  return text.match(MARKER_PATTERN)?.length ?? 0;
}

/** Fast-forwards the task's branch to a HEAD that has left it, and returns HEAD to it. Otherwise returns the obstacle. */
export async function reattachHead(worktree: Worktree, id: string): Promise<string | undefined> {
  const [ref, branch] = [getBranchRef(id), getBranchName(id)];
  const current = await readHeadRef(worktree);
  if (current === ref) return undefined;
  const [head, tip] = await Promise.all([resolveCommit(worktree, 'HEAD'), resolveCommit(worktree, ref)]);
  if (!head || (tip && !(await isAncestor(worktree, tip, head)))) {
    const name = current?.replace('refs/heads/', '') ?? head;
    return `The worktree is on ${name}, which does not continue ${branch}. Commit there, then run: git switch ${branch} && git merge ${name}`;
  }
  await runGit(worktree, ['update-ref', ref, head, tip ?? '']);
  await runGit(worktree, ['symbolic-ref', '-m', `checkout: moving from ${head} to ${branch}`, 'HEAD', ref]);
  return undefined;
}

/**
 * Finds commits that were made in this worktree on another branch, and that the task's branch lacks. A detached commit
 * has no branch to delete, so it is named only until `reportedText`, the earlier returns of the task, includes it.
 */
export async function findCommitsOffBranch(
  worktree: Worktree,
  id: string,
  reportedText: string,
): Promise<string | undefined> {
  const branch = getBranchName(id);
  const lastCommits = new Map<string, string>();
  let current = branch;
  for (const { commit, message } of readReflog(worktree)) {
    current = /^checkout: moving from \S+ to (\S+)/.exec(message)?.[1] ?? current;
    if (current !== branch && message.startsWith('commit')) lastCommits.set(current, commit);
  }
  for (const [name, commit] of lastCommits) {
    const tip = await resolveCommit(worktree, `refs/heads/${name}`);
    if (!(await tryRunGit(worktree, 'cherry', 'HEAD', tip ?? commit))?.includes('+')) continue;
    if (tip)
      return `The branch ${name} has commits that ${branch} lacks. Run git merge ${name}, or if they are obsolete: git branch -D ${name}`;
    const wasDetached = await resolveCommit(worktree, name);
    if (wasDetached && !reportedText.includes(commit))
      return `The commit ${commit} was made on a detached HEAD, and ${branch} lacks it. Unless it is obsolete, run: git merge ${commit}`;
  }
  return undefined;
}

/** Finds unmerged paths that were not resolved, and markers that a merge left in staged or committed files. */
export async function findConflicts(
  worktree: Worktree,
  changes: Change[],
  mergeHeads: string[],
  base: string,
  reportedText: string,
): Promise<string | undefined> {
  const marked = new Set<string>();
  const isPending = mergeHeads.length > 0 || lstatIfExists(join(worktree.gitDirectory, 'SQUASH_MSG')) !== undefined;
  // `git stash pop`, `git apply --3way` and `git reset` leave no state file. In a new file, markers are then content.
  for (const { path, conflictHashes, headHash } of changes) {
    if ((isPending || conflictHashes || headHash) && (await hasNewMarkers(worktree, path, ['HEAD', ...mergeHeads])))
      marked.add(path);
  }
  // An agent may commit markers on purpose, so without evidence of a conflict a committed file is named only once.
  const modified = await listFromGit(
    worktree,
    'diff-tree',
    '-z',
    '-r',
    '--name-only',
    '--diff-filter=M',
    '--end-of-options',
    base,
    'HEAD',
  );
  for (const path of modified.filter((each) => !reportedText.includes(each)))
    if (await hasNewMarkers(worktree, path, [base])) marked.add(path);
  for (const { commit } of readReflog(worktree).filter(({ message }) => CONFLICT_RESOLUTION.test(message))) {
    const parents = (await runGit(worktree, ['rev-parse', `${commit}^@`])).split('\n');
    for (const path of await listFromGit(
      worktree,
      'diff-tree',
      '-z',
      '-r',
      '-c',
      '--name-only',
      '--no-commit-id',
      commit,
    ))
      if (await hasNewMarkers(worktree, path, parents)) marked.add(path);
  }
  if (marked.size > 0)
    return `A merge left conflict markers in ${formatPaths([...marked])}. Edit each file to resolve them. If they are intended, commit the file yourself.`;
  const untouched: string[] = [];
  for (const change of changes) if (await isUntouchedConflict(worktree, change)) untouched.push(change.path);
  if (untouched.length === 0) return undefined;
  return `The conflicts in ${formatPaths(untouched)} have no markers, and are unresolved. Replace or delete each file, or run touch on it to keep it as it is.`;
}

export async function findNestedRepositories(worktree: Worktree, changes: Change[]): Promise<string | undefined> {
  const raw = await runGit(worktree, [
    'diff-index',
    '-z',
    '--cached',
    '--diff-filter=A',
    '--ignore-submodules=none',
    'HEAD',
  ]);
  const staged = [...raw.matchAll(new RegExp(`:0+ ${GITLINK_MODE} [^\0]*\0([^\0]*)`, 'g'))].map(
    ([, path = '']) => path,
  );
  const modules = ignoreNotFound(() => readTextFile(join(worktree.path, '.gitmodules'))) ?? '';
  const paths = [
    ...changes.flatMap(({ path }) => (path.endsWith('/') ? path : [])),
    ...staged.flatMap((path) => (modules.includes(`path = ${path}\n`) ? [] : `${path}/`)),
  ];
  if (paths.length === 0) return undefined;
  const unstage = staged.length > 0 ? ' and unstage it with git rm --cached -f' : '';
  return `${formatPaths(paths)} has a .git of its own, so its files cannot be committed. Delete that .git${unstage}, or list the directory in .gitignore.`;
}

export function findUndecodablePaths(worktree: Worktree, changes: Change[]): string | undefined {
  const paths = changes
    .map(({ path }) => path)
    .filter((path) => path.includes('\ufffd') && !lstatIfExists(join(worktree.path, path)));
  return paths.length > 0
    ? `The name of ${formatPaths(paths)} is not UTF-8. Rename it, or commit it yourself.`
    : undefined;
}

/** Returns whether the file has more markers than it has in any of `parents`, where they are ordinary content. */
async function hasNewMarkers(worktree: Worktree, path: string, parents: string[]): Promise<boolean> {
  const markerCount = countMarkersInFile(worktree, path);
  if (markerCount === 0) return false;
  const versions = await Promise.all(
    parents.map((parent) => tryRunGit(worktree, 'cat-file', 'blob', `${parent}:${path}`)),
  );
  return versions.every((text) => countMarkers(text) < markerCount);
}

/** For a binary or modify/delete conflict, git leaves one side in the worktree and then writes MERGE_MSG. */
async function isUntouchedConflict(worktree: Worktree, { path, conflictHashes }: Change): Promise<boolean> {
  const stat = conflictHashes && lstatIfExists(join(worktree.path, path));
  const mergedAt = (
    lstatIfExists(join(worktree.gitDirectory, 'MERGE_MSG')) ?? lstatIfExists(join(worktree.gitDirectory, 'index'))
  )?.mtimeMs;
  if (!stat || stat.mtimeMs > (mergedAt ?? 0)) return false;
  return !stat.isFile() || conflictHashes.includes(await hashFile(worktree, path));
}
