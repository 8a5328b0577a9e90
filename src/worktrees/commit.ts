/* The automatic commit, which puts what an agent left uncommitted on the task's branch when its step has ended. */

import { join } from 'node:path';
import type { QueueContext } from '../queue/context.ts';
import { findFinishedTask, findTaskById, followTask } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { appendNote, transitionTask } from '../queue/store.ts';
import { getWorktreePath } from '../queue/work-directory.ts';
import { TmuxqError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { listFromGit, runGit, tryRunGit } from '../system/git.ts';
import { isOnSshfs } from '../system/sshfs.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, hasStepEndedSinceGrant, isStepCommitted, isWorktreeKept } from '../task/worktree-entries.ts';
import { findExclusions, listChanges, SETUP_EXCLUSION, stageChanges } from './changes.ts';
import { readIdentitySettings, toCommitLine } from './commit-metadata.ts';
import { findTaskBase, listDependencies, mergeDependencies } from './dependencies.ts';
import { flushBranch, flushObjects } from './flush.ts';
import {
  findCommitsOffBranch,
  findConflicts,
  findNestedRepositories,
  findUndecodablePaths,
  findUnfinishedOperation,
  formatPaths,
  reattachHead,
} from './obstacles.ts';
import { findFormerWorktreeId, followTaskRename } from './rename.ts';
import {
  findRepository,
  findWorktree,
  getBranchName,
  type Repository,
  readMergeHeads,
  requireWorktree,
  type Worktree,
  withWorktreeLock,
} from './repository.ts';
import { readWorktreeState, wasChangedBySetup } from './state.ts';
import { GITLINK_MODE, inspectSubmodules, markSubmoduleHead } from './submodules.ts';

type CommitResult =
  { obstacle: string } | { obstacle?: undefined; committedPaths: string[]; exclusions: Map<string, string> };

/** Puts the work of the done task `id` on its branch. Returns false if the task went back to its builder instead. */
export async function commitFinishedTask(queue: QueueContext, id: string, signal?: AbortSignal): Promise<boolean> {
  const path = getWorktreePath(queue.root, id);
  const finished = lstatIfExists(path) ? undefined : findTaskById(queue, id);
  if (!lstatIfExists(path) && !(finished && findFormerWorktreeId(queue, finished))) return true;
  return withWorktreeLock(
    queue.root,
    id,
    async () => {
      const task = findFinishedTask(queue, id);
      if (task?.location.state !== 'done') return false;
      const repository = await findRepository(queue.root);
      await followTaskRename(queue, repository, task);
      // A kept worktree belongs to the user.
      if (!lstatIfExists(path) || !findLastGrant(task) || (isWorktreeKept(task) && isStepCommitted(task))) return true;
      return commitStep(queue, repository, await requireWorktree(repository, path), task);
    },
    { signal },
  );
}

/** Commits the ended step of a task that waits for its next one. Returns false if it went back to its builder. */
export function commitQueuedTask(queue: QueueContext, { id, location }: Task): Promise<boolean> {
  return withWorktreeLock(queue.root, id, async () => {
    const task = readTask(queue, location, id);
    if (!task || !hasStepEndedSinceGrant(task) || isStepCommitted(task)) return true;
    const repository = await findRepository(queue.root);
    await followTaskRename(queue, repository, task);
    const worktree = await findWorktree(repository, getWorktreePath(queue.root, id));
    return !worktree || commitStep(queue, repository, worktree, task);
  });
}

/** Commits the ended step of `task` and records that in its trail. Returns false if the task went back to its builder. */
export async function commitStep(
  queue: QueueContext,
  repository: Repository,
  worktree: Worktree,
  task: Task,
): Promise<boolean> {
  let result = await commitChanges(queue, repository, worktree, task);
  // A git query that a reconnection has failed can look like an obstacle, for which the step would run again.
  if (result.obstacle !== undefined && isOnSshfs(queue.root))
    result = await commitChanges(queue, repository, worktree, task);
  if (result.obstacle !== undefined) {
    if (isWorktreeKept(task)) throw new TmuxqError('worktree', result.obstacle);
    const text = `${result.obstacle}\nUntil then the work in ${worktree.path} cannot be put on ${getBranchName(task.id)}.`;
    transitionTask(queue, task, { type: 'return', text });
    return false;
  }
  const { committedPaths, exclusions } = result;
  // Of two dependencies that conflict, the first was merged at the start.
  const hasDependencyLeft =
    task.metadata.after.length > 1 && !isStepCommitted(task) && findLastGrant(task)?.agent === task.builder;
  const conflict =
    hasDependencyLeft && (await mergeDependencies(worktree, await listDependencies(queue, repository, task)));
  await flushBranch(repository, worktree, task.id, findLastGrant(task)?.base ?? 'HEAD');
  if (conflict) {
    transitionTask(queue, task, { type: 'return', isConflict: true, text: conflict });
    return false;
  }
  const commit = await runGit(worktree, ['rev-parse', 'HEAD']);
  if (isStepCommitted(task) && task.trail.findLast(({ base }) => base !== undefined)?.commit === commit) return true;
  const base = await findTaskBase(queue, repository, task, worktree, commit);
  const isEmpty = (await tryRunGit(worktree, 'diff-tree', '--quiet', '--end-of-options', base, commit)) !== undefined;
  const lines = [
    ...(committedPaths.length > 0 ? [`Committed: ${formatPaths(committedPaths)}`] : []),
    ...[...Map.groupBy(exclusions.keys(), (path) => exclusions.get(path))].map(
      ([reason, paths]) => `Left out (${reason}): ${formatPaths(paths)}`,
    ),
    ...(isEmpty
      ? [`The branch ${getBranchName(task.id)} has no changes. Any work was done outside the worktree.`]
      : []),
  ];
  // The next step's agent may have claimed it meanwhile.
  appendNote(followTask(queue, task) ?? task, {
    kind: isEmpty ? 'unchanged' : 'committed',
    base,
    commit,
    text: lines.join('\n'),
  });
  return true;
}

async function commitChanges(
  queue: QueueContext,
  repository: Repository,
  worktree: Worktree,
  task: Task,
): Promise<CommitResult> {
  const reportedText = task.trail.map(({ event, text }) => (event === 'rejected' ? text : '')).join('\n');
  const headObstacle =
    (await findUnfinishedOperation(worktree)) ??
    (await reattachHead(worktree, task.id)) ??
    (await findCommitsOffBranch(worktree, task.id, reportedText));
  if (headObstacle) return { obstacle: headObstacle };
  const author = findAuthor(task);
  if (!author) return { committedPaths: [], exclusions: new Map() };

  const mergeHeads = readMergeHeads(worktree);
  const changes = await listChanges(queue.root, repository, worktree);
  const state = readWorktreeState(queue.root, task.id);
  const submodules = await inspectSubmodules(repository, worktree);
  // A directory stands for a submodule's commits, which `setup` does not make.
  const uncommittablePaths = submodules.uncommittablePaths.filter((path) => {
    const stat = lstatIfExists(join(worktree.path, path));
    return stat?.isDirectory() || !wasChangedBySetup(state, path, stat);
  });
  const exclusions = await findExclusions(repository, worktree, changes, state);
  const work = changes.filter(({ path }) => exclusions.get(path) !== SETUP_EXCLUSION);
  const obstacles = [
    await findConflicts(worktree, work, mergeHeads, findLastGrant(task)?.base ?? 'HEAD', reportedText),
    await findNestedRepositories(worktree, work),
    findUndecodablePaths(worktree, work),
    uncommittablePaths.length > 0 &&
      `The work in ${formatPaths(uncommittablePaths)} is inside a submodule. Commit and push it there, or save it as a patch file outside the submodule and undo it.`,
  ].filter(Boolean);
  if (obstacles.length > 0) return { obstacle: obstacles.join('\n') };

  // What the merged commit brings is not the agent's addition.
  for (const path of mergeHeads[0] ? exclusions.keys() : [])
    if (await isUnchangedFrom(worktree, mergeHeads[0] ?? '', path)) exclusions.delete(path);
  await stageChanges(worktree, changes, exclusions);
  for (const { path, hash, submodule } of submodules.updatedGitlinks) {
    await runGit(worktree, ['update-index', '--cacheinfo', GITLINK_MODE, hash, path]);
    await markSubmoduleHead(submodule);
  }
  const committedPaths = await listFromGit(
    worktree,
    'diff-index',
    '-z',
    '--cached',
    '--name-only',
    '--ignore-submodules=none',
    mergeHeads[0] ?? 'HEAD',
  );
  if (committedPaths.length > 0 || mergeHeads.length > 0)
    await createCommit(repository, worktree, task, author, mergeHeads);
  return { committedPaths, exclusions };
}

/** Returns the last holder of the worktree, unless that was a later `run` step, whose output is no part of the work. */
function findAuthor(task: Task): string | undefined {
  const last = task.trail.findLast(({ kind, exit, step }) => kind === 'worktree' || (exit !== undefined && step !== 1));
  return last?.kind === 'worktree' ? last.agent : undefined;
}

async function isUnchangedFrom(worktree: Worktree, commit: string, path: string): Promise<boolean> {
  if (!(await tryRunGit(worktree, 'rev-parse', '--verify', '-q', `${commit}:${path}`))) return false;
  return (await tryRunGit(worktree, 'diff-index', '--quiet', commit, '--', `:(literal)${path}`)) !== undefined;
}

async function createCommit(
  repository: Repository,
  worktree: Worktree,
  task: Task,
  author: string,
  mergeHeads: string[],
): Promise<void> {
  const [tree, head, identity] = await Promise.all([
    runGit(worktree, ['write-tree']),
    runGit(worktree, ['rev-parse', 'HEAD']),
    readIdentitySettings(worktree, author),
  ]);
  const settings = [...(worktree.settings ?? []), ...identity];
  const subject = toCommitLine(task.metadata.title || task.id);
  const message = `${subject}\n\nLeft uncommitted by ${author} in task ${task.id}.\n`;
  const parents = [head, ...mergeHeads].flatMap((parent) => ['-p', parent]);
  const commit = await runGit({ ...worktree, settings }, ['commit-tree', ...parents, tree], { input: message });
  await flushObjects(repository, commit, head);
  await runGit({ ...worktree, settings }, ['update-ref', '-m', `commit: ${subject}`, 'HEAD', commit, head]);
  if (mergeHeads.length > 0) await runGit(worktree, ['merge', '--quit']);
}
