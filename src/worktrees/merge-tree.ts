/* Merges and compares commits without a worktree. `git merge-tree --write-tree` needs git 2.38. */

import { TmuxqError } from '../system/errors.ts';
import { type Checkout, queryGit } from '../system/git.ts';

/** For commits that tmuxq only compares, and that no branch ever holds. */
const TEMPORARY_IDENTITY = ['user.name=tmuxq', 'user.email=tmuxq@localhost'];

export interface TreeMerge {
  /** With conflicts, it holds their markers. */
  tree: string;
  conflictPaths: string[];
}

export function mergeTrees(checkout: Checkout, ours: string, theirs: string): TreeMerge {
  const { status, stdout, error } = queryGit(
    checkout,
    'merge-tree',
    '--write-tree',
    '--name-only',
    '-z',
    '--end-of-options',
    ours,
    theirs,
  );
  // The conflicted paths end at an empty field, and git's messages follow.
  const [tree = '', ...paths] = stdout.split('\0\0', 1)[0]?.split('\0') ?? [];
  if ((status !== 0 && status !== 1) || !/^[\da-f]{40,}$/.test(tree))
    throw new TmuxqError('git', `git merge-tree: ${error || 'it did not run'}`);
  const conflictPaths = paths.filter(Boolean);
  // A conflict between renamed directories lists no path.
  return { tree, conflictPaths: status === 1 && conflictPaths.length === 0 ? ['a renamed directory'] : conflictPaths };
}

/** `isUnknown` means that git could not compare the commits. */
export type MergeState = { isMerged: true } | { isMerged: false; conflictPaths: string[]; isUnknown?: true };

/** Returns whether `target` has the change from `base` to `commit`: by a merge, a rebase or a squash. */
export function compareWithTarget(checkout: Checkout, base: string, commit: string, target: string): MergeState {
  return containsCommit(checkout, target, commit)
    ? { isMerged: true }
    : compareByMerging(checkout, base, commit, target);
}

/** As `compareWithTarget`, but unknown whenever git cannot merge. With `targetTree`, a clean merge takes one git call. */
export function compareByMerging(
  checkout: Checkout,
  base: string,
  commit: string,
  target: string,
  targetTree?: string,
): MergeState {
  let merge: TreeMerge;
  try {
    merge = mergeTrees(checkout, target, commit);
  } catch {
    // git is too old, or a sandbox keeps it from writing objects.
    return { isMerged: false, conflictPaths: [], isUnknown: true };
  }
  const { tree, conflictPaths } = merge;
  if (conflictPaths.length === 0)
    return {
      isMerged: tree === (targetTree ?? queryGit(checkout, 'rev-parse', `${target}^{tree}`).stdout),
      conflictPaths,
    };
  // Later commits to the same lines make a merged change conflict, but the patches are still in the history.
  const hasPatches = (tip: string): boolean =>
    /^(- \w+\n?)+$/.test(queryGit(checkout, 'cherry', target, tip, base).stdout);
  return {
    isMerged: hasPatches(commit) || hasPatches(createTemporaryCommit(checkout, `${commit}^{tree}`, [base])),
    conflictPaths,
  };
}

/**
 * Returns the commit from which a diff to `tip` shows only its own change. `others` are the commits whose history is not
 * the task's: its start, the target and its dependencies. If `tip` contains several of them, their merge is the base.
 */
export function findOwnBase(checkout: Checkout, tip: string, others: string[]): string {
  const [first = tip, ...rest] = queryGit(checkout, 'merge-base', '--all', '--end-of-options', tip, ...others)
    .stdout.split('\n')
    .filter(Boolean);
  try {
    return rest.reduce((base, other) => createMergedCommit(checkout, base, other), first);
  } catch {
    return first;
  }
}

/** Returns a commit, on no branch, that merges the two. A conflict leaves its markers in it. */
export function createMergedCommit(checkout: Checkout, ours: string, theirs: string): string {
  return createTemporaryCommit(checkout, mergeTrees(checkout, ours, theirs).tree, [ours, theirs]);
}

export function containsCommit(checkout: Checkout, descendant: string, commit: string): boolean {
  return queryGit(checkout, 'merge-base', '--is-ancestor', '--end-of-options', commit, descendant).status === 0;
}

export function isObjectName(text: string | undefined): text is string {
  return text !== undefined && /^[\da-f]{40,64}$/.test(text);
}

function createTemporaryCommit(checkout: Checkout, tree: string, parents: string[]): string {
  const settings = [...(checkout.settings ?? []), ...TEMPORARY_IDENTITY];
  return queryGit(
    { ...checkout, settings },
    'commit-tree',
    ...parents.flatMap((parent) => ['-p', parent]),
    '-m',
    'Base',
    tree,
  ).stdout;
}
