/* Finds the worktrees of finished tasks. It loads the code that runs git only when there is one to handle. */

import { WORKTREES_DIRECTORY } from '../config/root.ts';
import { defineCache, type QueueContext } from '../queue/context.ts';
import { findTaskById, findTaskLocations, listUnfinishedLocations } from '../queue/find.ts';
import { FinishedTaskCache } from '../queue/finished-cache.ts';
import { getWorktreePath } from '../queue/work-directory.ts';
import { listDirectory, lstatIfExists } from '../system/files.ts';
import { findProcessUsing } from '../system/open-files.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, isStepCommitted, isWorktreeKept } from '../task/worktree-entries.ts';
import { SCRATCH_DIRECTORY } from './scratch-directory.ts';
import { readWorktreeState } from './state.ts';
import type { TeamCommandContext } from './team-commands.ts';

/** Returns whether the turn or command of `agent` on task `id` is still in progress. */
export type WorkPredicate = (agent: string, id: string) => boolean;

/** A kept worktree stays as it is until `clean`, and there may be hundreds. */
const getKeptTaskCache = defineCache((queue) => new FinishedTaskCache(queue));

/**
 * Lists the finished tasks that still have a worktree, or what a killed process left of one. Their texts are abridged.
 * `unfinishedIds` saves looking for a task that is known to be unfinished.
 */
export function listFinishedWithWorktree(queue: QueueContext, unfinishedIds?: ReadonlyMap<string, unknown>): Task[] {
  const cache = getKeptTaskCache(queue);
  cache.refresh((task) => !isWorktreeKept(task) || unfinishedIds?.has(task.id) === true);
  const tasks = [WORKTREES_DIRECTORY, SCRATCH_DIRECTORY]
    .flatMap((directory) => listDirectory(`${queue.root}/${directory}`))
    .filter((entry) => entry.isDirectory() && entry.name[0] !== '.' && !unfinishedIds?.has(entry.name))
    .flatMap(({ name }) => cache.findTask(name) ?? []);
  // The scheduler acts on a worktree that is not kept, so a snapshot that may be out of date is not enough for it.
  const mustCheck = (task: Task): boolean => !unfinishedIds || !isWorktreeKept(task);
  const locations = tasks.some(mustCheck) ? listUnfinishedLocations(queue.root) : [];
  // An unfinished task with the same id has taken over the worktree, unless it is only an orphaned write.
  const isFinished = ({ id }: Task): boolean =>
    findTaskLocations(queue.root, id, locations).length === 0 || findTaskById(queue, id)?.endedAt !== undefined;
  return tasks.filter((task) => !mustCheck(task) || isFinished(task));
}

/** Returns whether `task` is in done/, but may yet go back to its builder because its work has not been committed. */
export function isCommitPending(root: string, task: Task): boolean {
  const isUnsettled =
    task.location.state === 'done' && findLastGrant(task) && !isStepCommitted(task) && !isWorktreeKept(task);
  return !!isUnsettled && lstatIfExists(getWorktreePath(root, task.id)) !== undefined;
}

/** Returns whether the worktree `id` cannot be removed yet, without running git. */
export function mustPostponeRemoval(queue: QueueContext, id: string, commandContext?: TeamCommandContext): boolean {
  // `teardown` may be what ends the processes in it.
  const needsTeardown = queue.team.teardown !== undefined && !readWorktreeState(queue.root, id).isTornDown;
  return needsTeardown ? !commandContext : findProcessUsing(getWorktreePath(queue.root, id)) !== undefined;
}

/**
 * Commits the work of each done task, and removes each worktree that is no longer in use. Without `commandContext`, one that needs
 * `teardown` stays.
 */
export async function commitAndRemoveWorktrees(
  queue: QueueContext,
  tasks: Task[],
  isWorking: WorkPredicate,
  commandContext?: TeamCommandContext,
): Promise<void> {
  for (const task of tasks.filter((each) => !isWorktreeKept(each))) {
    const agent = findLastGrant(task)?.agent;
    if (!agent && lstatIfExists(getWorktreePath(queue.root, task.id))) continue;
    const isInUse = (agent && isWorking(agent, task.id)) || mustPostponeRemoval(queue, task.id, commandContext);
    if (isInUse && !isCommitPending(queue.root, task)) continue;
    const outcome = await (await import('./remove.ts')).finalizeWorktree(queue, task.id, isInUse, commandContext);
    if (outcome) commandContext?.log(outcome);
  }
}
