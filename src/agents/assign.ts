/* Gives an agent a task that is ready to work on: claimed, and with its worktree if it has one. */

import { type ClaimOutcome, claimTask } from '../queue/claim.ts';
import { getAgentRouting, type QueueContext } from '../queue/context.ts';
import { findFinishedTask } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { scanAndReconcile } from '../queue/reconcile.ts';
import type { AgentRouting } from '../queue/routing.ts';
import type { QueueSnapshot } from '../queue/scan.ts';
import { CandidateScope } from '../queue/scopes.ts';
import { selectNextTask } from '../queue/select.ts';
import { transitionTask } from '../queue/store.ts';
import { getWorktreePath } from '../queue/work-directory.ts';
import { getErrorMessage, hasErrorCode } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import type { Task } from '../task/task.ts';
import { isCommitPending } from '../worktrees/cleanup.ts';
import { formatPreparationFailure } from '../worktrees/readiness.ts';
import type { TeamCommandContext } from '../worktrees/team-commands.ts';
import { addWorktreeBlockers, releaseWorktree } from './previous-holder.ts';

const MAX_SCAN_COUNT = 1000;

/** Returns the task that `agentName` holds, else claims its next one. With `commandContext`, it runs `setup` if need be. */
export async function claimNextTask(
  queue: QueueContext,
  agentName: string,
  commandContext?: TeamCommandContext,
): Promise<Task | undefined> {
  const agent = getAgentRouting(queue, agentName);
  const scope = new CandidateScope(agent);
  const writtenPaths = new Set<string>();
  for (let scanCount = 0; scanCount < MAX_SCAN_COUNT; scanCount++) {
    const snapshot = addWorktreeBlockers(
      queue.root,
      await scanAndReconcile(queue, commandContext?.log, scope.selectFiles),
    );
    // An agent that asks for a task has stopped working on the one that was taken from it.
    for (const task of snapshot.tasks)
      if (snapshot.previousHolders.get(task.path) === agentName) releaseWorktree(task, agentName);
    const excludedPaths = writtenPaths.union(scope.nonCandidatePaths);
    let selected = selectNextTask(snapshot, agent, excludedPaths);
    if (!selected && scope.isComplete) break;
    while (selected) {
      const outcome = await claimAndPrepareTask(queue, snapshot, agent, selected, commandContext);
      if (outcome.type === 'claimed') return outcome.task;
      if (outcome.type === 'being-written') writtenPaths.add(selected.path);
      // After a lost race, a new scan would only lose the next race too.
      selected =
        outcome.type === 'lost' ? selectNextTask(snapshot, agent, excludedPaths.add(selected.path)) : undefined;
    }
    scope.increaseLimit();
  }
  return undefined;
}

/** The code for worktrees is imported on demand, so that a root without them does not pay for loading it. */
export async function claimAndPrepareTask(
  queue: QueueContext,
  snapshot: QueueSnapshot,
  agent: AgentRouting,
  selected: Task,
  commandContext?: TeamCommandContext,
): Promise<ClaimOutcome> {
  // A finished task with the same id leaves its worktree to this one, so its work is committed too.
  for (const id of selected.location.state === 'queued' ? [...selected.metadata.after, selected.id] : []) {
    const dependency = lstatIfExists(getWorktreePath(queue.root, id)) && findFinishedTask(queue, id);
    if (!dependency || !isCommitPending(queue.root, dependency)) continue;
    const { commitFinishedTask } = await import('../worktrees/commit.ts');
    // A git error does not stop the claim. If the task needs the branch, preparing its worktree meets the error again.
    if (!(await commitFinishedTask(queue, id).catch(() => true))) return { type: 'stale' };
  }
  const outcome = await claimTask(queue, snapshot, agent, selected);
  if (outcome.type !== 'claimed' || !outcome.task.usesWorktree) return outcome;
  const { location, id } = outcome.task;
  const { grantWorktree } = await import('../worktrees/prepare.ts');
  try {
    await grantWorktree(queue, outcome.task, commandContext);
  } catch (error) {
    // A sandbox can deny access to git's data, and the hook or the dispatcher outside it can still succeed.
    // So can the next process, after a signal.
    if (hasErrorCode(error, 'aborted', 'git-access-denied', 'EACCES', 'EPERM', 'EROFS')) throw error;
    const text = formatPreparationFailure(getErrorMessage(error));
    transitionTask(queue, readTask(queue, location, id) ?? outcome.task, { type: 'block', text });
  }
  const task = readTask(queue, location, id);
  return task ? { type: 'claimed', task } : { type: 'stale' };
}
