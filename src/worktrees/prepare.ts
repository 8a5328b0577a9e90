/* Makes a task's worktree ready: ahead of its claim, and at the claim, when the holder is told through the trail. */

import { getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import type { QueueContext } from '../queue/context.ts';
import { findFinishedTask, findTaskById } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { findUnfinishedTask, scanQueue } from '../queue/scan.ts';
import { appendNote, transitionTask } from '../queue/store.ts';
import { getRequestedDirectory, getWorkDirectory, getWorktreePath, mapIntoWorktree } from '../queue/work-directory.ts';
import { getErrorMessage, hasErrorCode, ignoreSystemError, TmuxqError } from '../system/errors.ts';
import { isInside, lstatIfExists, resolveSymlinks } from '../system/files.ts';
import { runGit, tryRunGit } from '../system/git.ts';
import { assertMounted, isOnSshfs } from '../system/sshfs.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, hasStepEndedSinceGrant, isGrantedToHolder, isStepCommitted } from '../task/worktree-entries.ts';
import { isCommitPending } from './cleanup.ts';
import { commitFinishedTask, commitStep } from './commit.ts';
import { createWorktree } from './create.ts';
import { describeConflicts, findTaskBase, listDependencies, mergeDependencies } from './dependencies.ts';
import { protectRoot } from './guard.ts';
import { PORT_COUNT, reservePorts } from './ports.ts';
import { formatPreparationFailure } from './readiness.ts';
import { removeUnclaimedWorktree } from './remove.ts';
import { followTaskRename } from './rename.ts';
import {
  findRepository,
  findWorktree,
  getBranchName,
  getBranchRef,
  type Repository,
  readHeadRef,
  resolveCommit,
  type Worktree,
  withWorktreeLock,
} from './repository.ts';
import { closeKilledSetup, readWorktreeState, updateWorktreeState } from './state.ts';
import { resolveTarget, type Target } from './target.ts';
import { needsSetup, runSetup, type TeamCommandContext } from './team-commands.ts';
import { advanceUnclaimedWorktree } from './unclaimed.ts';

/** How often a running `setup` checks that its task still exists. */
const TASK_POLL_INTERVAL_MS = 250;
/** Only on sshfs, where a reconnection fails the calls in flight, and git's error does not show that cause. */
const MAX_GRANT_ATTEMPT_COUNT = 3;

/**
 * Creates the worktree if need be, commits the previous step, and writes the grant. If that step's work cannot be
 * committed, the task goes back to its builder. Without `commandContext`, `setup` is left to the holder.
 */
export async function grantWorktree(
  queue: QueueContext,
  held: Task,
  commandContext?: TeamCommandContext,
): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await prepareAndGrant(queue, held, commandContext);
    } catch (error) {
      const mayBeTransient =
        isOnSshfs(queue.root) && !commandContext?.signal.aborted && !hasErrorCode(error, 'lock-timeout');
      if (!mayBeTransient || attempt === MAX_GRANT_ATTEMPT_COUNT) throw error;
    }
  }
}

async function prepareAndGrant(queue: QueueContext, held: Task, commandContext?: TeamCommandContext): Promise<void> {
  const { root } = queue;
  const path = getWorktreePath(root, held.id);
  // After a move of the project, the trail names the old directory.
  const isGranted = (task: Task): boolean =>
    !!lstatIfExists(path) && isGrantedToHolder(task) && !!findLastGrant(task)?.text?.includes(path);
  if (isGranted(held)) return;
  const repository = await findRepository(root);
  const requested = getRequestedDirectory(queue, held);
  if (!isInside(repository.path, resolveSymlinks(requested)))
    throw new TmuxqError('worktree', `${requested} is outside the repository ${repository.path}`);
  await commitDependencies(queue, held);
  await withWorktreeLock(
    root,
    held.id,
    async () => {
      const task = readTask(queue, held.location, held.id);
      if (!task || isGranted(task)) return;
      const target = await resolveTarget(queue, repository, task);
      const worktree = await openWorktree(queue, repository, task, target);
      await advanceUnclaimedWorktree(queue, repository, worktree, task, { targetCommit: target.commit, isClaim: true });
      const needsCommit = hasStepEndedSinceGrant(task) && !isStepCommitted(task);
      if (needsCommit && !(await commitStep(queue, repository, worktree, task))) return;
      const blockOnFailure = (error: unknown): false =>
        blockUnpreparedTask(queue, task.id, task.location.agent ?? '', error);
      if (commandContext && !(await setUpForTask(queue, worktree, task.id, commandContext).catch(blockOnFailure)))
        return;
      await writeGrant(queue, repository, worktree, task, target);
    },
    { signal: commandContext?.signal },
  );
}

/**
 * Creates the worktree of a task that is next in line, keeps it at the target, and runs `setup`. With `setup`, a failure
 * blocks the task for `agent`. Returns false if the task no longer needed it.
 */
export function prepareWorktreeAhead(
  queue: QueueContext,
  id: string,
  agent: string,
  commandContext: TeamCommandContext,
): Promise<boolean> {
  const { root, team } = queue;
  const prepareAndRecord = async (): Promise<boolean> => {
    const task = findWaitingTask(queue, id);
    const { unclaimed, setup } = readWorktreeState(root, id);
    if (!task || (lstatIfExists(getWorktreePath(root, id)) && !unclaimed)) return false;
    // Before the first claim, only a scan resolves the aliases in `after`.
    const hasAlias = task.metadata.after.some((name) => !findTaskById(queue, name));
    const resolved = hasAlias ? findUnfinishedTask(scanQueue(queue), id) : task;
    try {
      if (!resolved || !(await prepareWorktree(queue, resolved, commandContext))) return false;
    } catch (error) {
      if (hasErrorCode(error, 'aborted')) throw error;
      // Without `setup` the task is not held back, and its claim meets the same error.
      if (team.setup) blockUnpreparedTask(queue, id, agent, error);
      return true;
    }
    // The note also wakes the `work` loops that wait for the task.
    const prepared = team.setup && !setup && findWaitingTask(queue, id);
    if (prepared) appendNote(prepared, { kind: 'prepared', text: 'The worktree has been set up.' });
    return true;
  };
  return withWorktreeLock(root, id, prepareAndRecord, { signal: commandContext.signal });
}

function findWaitingTask(queue: QueueContext, id: string): Task | undefined {
  const task = findTaskById(queue, id);
  return task?.location.state === 'queued' || task?.location.state === 'active' ? task : undefined;
}

/** The caller holds the lock, so that no other process repeats a `setup` that has just failed. */
function blockUnpreparedTask(queue: QueueContext, id: string, holder: string, error: unknown): false {
  if (hasErrorCode(error, 'aborted')) throw error;
  const task = findWaitingTask(queue, id);
  const text = formatPreparationFailure(getErrorMessage(error));
  // A worker may claim the task at this moment.
  const wasMoved = task !== undefined && !transitionTask(queue, task, { type: 'block', holder, text });
  return wasMoved && blockUnpreparedTask(queue, id, holder, error);
}

/** Returns false if `task` has gone away, or a dependency has gone back to its builder. */
async function prepareWorktree(queue: QueueContext, task: Task, commandContext: TeamCommandContext): Promise<boolean> {
  const repository = await findRepository(queue.root);
  if (!(await commitDependencies(queue, task))) return false;
  const target = await resolveTarget(queue, repository, task);
  let worktree = await openWorktree(queue, repository, task, target);
  const options = { targetCommit: target.commit, isClaim: false };
  if (!(await advanceUnclaimedWorktree(queue, repository, worktree, task, options))) {
    // What git cannot move is created again.
    await removeUnclaimedWorktree(queue, repository, worktree, task.id, { commandContext });
    worktree = await openWorktree(queue, repository, task, target);
  }
  return setUpForTask(queue, worktree, task.id, commandContext);
}

/** Runs `setup` if need be, and throws its failure. If task `id` ends or goes away, it stops `setup` and returns false. */
async function setUpForTask(
  queue: QueueContext,
  worktree: Worktree,
  id: string,
  { signal, log }: TeamCommandContext,
): Promise<boolean> {
  const taskGone = new AbortController();
  let missCount = 0;
  using _timer = setInterval(() => {
    // One search can miss a task during its rename. One that fails, as on a dropped mount, is not counted.
    ignoreSystemError(() => {
      const task = findTaskById(queue, id);
      assertMounted(queue.root);
      missCount = task && !task.endedAt ? 0 : missCount + 1;
    });
    if (missCount > 1) taskGone.abort();
  }, TASK_POLL_INTERVAL_MS);
  try {
    const failure = await runSetup(queue, worktree, id, { signal: AbortSignal.any([signal, taskGone.signal]), log });
    if (failure) throw new TmuxqError('worktree', failure);
    return true;
  } catch (error) {
    if (taskGone.signal.aborted) return false;
    throw error;
  }
}

/** After a checkout, git rereads each file at its first use of the index. This does that before an agent waits for it. */
export async function refreshWorktreeIndex(root: string, id: string, signal: AbortSignal): Promise<void> {
  await withWorktreeLock(
    root,
    id,
    async () => {
      const worktree =
        readWorktreeState(root, id).unclaimed &&
        (await findWorktree(await findRepository(root), getWorktreePath(root, id)));
      if (worktree) await tryRunGit(worktree, 'update-index', '-q', '--ignore-submodules', '--refresh');
    },
    { signal },
  );
}

/** Returns the worktree of `task`. A new one starts at `target`, with the task's dependencies merged in. */
export async function openWorktree(
  queue: QueueContext,
  repository: Repository,
  task: Task,
  target: Target,
): Promise<Worktree> {
  const { root } = queue;
  const { id } = task;
  const path = getWorktreePath(root, id);
  if (!lstatIfExists(`${root}/${WORKTREES_DIRECTORY}/.git`)) await protectRoot(root);
  await followTaskRename(queue, repository, task);
  closeKilledSetup(root, id);
  const existing = await findWorktree(repository, path);
  if (existing && !findLastGrant(task) && (await readHeadRef(existing)) !== getBranchRef(id))
    throw new TmuxqError('worktree', `${path} is a worktree that is not on ${getBranchName(id)}`, 'move it away');
  const worktree = existing ?? (await createWorktree(root, repository, id, target.commit));
  if (findLastGrant(task)) return worktree;
  const dependencies = await listDependencies(queue, repository, task);
  const { unclaimed } = readWorktreeState(root, id);
  if (unclaimed && dependencies.length > 0) {
    const commits = new Set([...(unclaimed.dependencyCommits ?? []), ...dependencies.map(({ commit }) => commit)]);
    updateWorktreeState(root, id, { unclaimed: { ...unclaimed, dependencyCommits: [...commits] } });
  }
  await mergeDependencies(worktree, dependencies);
  return worktree;
}

/** Returns false if a dependency went back to its builder instead. */
async function commitDependencies(queue: QueueContext, task: Task): Promise<boolean> {
  for (const dependency of task.metadata.after.flatMap((id) => findFinishedTask(queue, id) ?? []))
    if (isCommitPending(queue.root, dependency) && !(await commitFinishedTask(queue, dependency.id))) return false;
  return true;
}

async function writeGrant(
  queue: QueueContext,
  repository: Repository,
  worktree: Worktree,
  task: Task,
  target: Target,
): Promise<void> {
  const { root, team } = queue;
  const { id } = task;
  const isFirstGrant = !findLastGrant(task);
  const hasEarlierWork = isFirstGrant && !readWorktreeState(root, id).unclaimed?.isNewBranch;
  const commit = (await resolveCommit(worktree, getBranchRef(id))) ?? (await runGit(worktree, ['rev-parse', 'HEAD']));
  const base = isFirstGrant && !hasEarlierWork ? commit : await findTaskBase(queue, repository, task, worktree, commit);
  const dependencies = await listDependencies(queue, repository, task);
  const conflicts =
    isFirstGrant && dependencies.length > 0 && (await describeConflicts(worktree, 'a task that it comes after'));
  const port = reservePorts(root, id);
  const lines = [
    `Folder: ${getWorkDirectory(queue, task)}`,
    'Do all work for this task in that git worktree, not in the main checkout.',
    `Branch: ${getBranchName(id)}${hasEarlierWork ? ' (it holds work from before this task)' : ''}`,
    `Base: ${base}`,
    `Commit: ${commit}`,
    commit !== base && `The change so far: git diff ${base.slice(0, 12)} ${commit.slice(0, 12)}`,
    ...dependencies.map((dependency) => `Branch of ${dependency.task.id}: ${getBranchName(dependency.task.id)}`),
    conflicts,
    `Ports that no other task uses: ${port} to ${port + PORT_COUNT - 1}`,
    (await needsSetup(queue, worktree, id, commit)) &&
      `Before you build or test, run this in ${mapIntoWorktree(root, id, getProjectDirectory(root))}: ${team.setup}`,
  ];
  // First, so that a kill cannot leave a granted worktree that counts as unclaimed.
  updateWorktreeState(root, id, { unclaimed: undefined, isTornDown: undefined });
  appendNote(task, {
    kind: 'worktree',
    agent: task.location.agent,
    base,
    commit,
    target: target.name,
    text: lines.filter(Boolean).join('\n'),
  });
}
