/* A worktree has one writer. A task that was taken from its holder waits until that holder has stopped working on it. */

import type { QueueContext } from '../queue/context.ts';
import { type QueueSnapshot, type ScanScope, scanQueue } from '../queue/scan.ts';
import { appendNote } from '../queue/store.ts';
import { getLeaseHolderPid, isLeaseHeldBy } from '../system/lease.ts';
import { getProcessStatus } from '../system/processes.ts';
import type { Task } from '../task/task.ts';
import { findUnreleasedAgent } from '../task/worktree-entries.ts';
import { listUnpreparedPaths } from '../worktrees/readiness.ts';
import { readAgentRecord, readRecord } from './records.ts';
import { getDeliveryTime, isTurnInProgress } from './turn.ts';
import { readActivity } from './turn-store.ts';

/** Returns `snapshot` with its `previousHolders`, which come from the agents' records, and its `unpreparedPaths`. */
export function addWorktreeBlockers(root: string, snapshot: QueueSnapshot): QueueSnapshot {
  const previousHolders = new Map<string, string>();
  for (const task of snapshot.tasks) {
    const agent = findPreviousHolder(root, task);
    if (agent) previousHolders.set(task.path, agent);
  }
  return { ...snapshot, previousHolders, unpreparedPaths: listUnpreparedPaths(root, snapshot) };
}

export function scanWithWorktreeBlockers(queue: QueueContext, scope?: ScanScope): QueueSnapshot {
  return addWorktreeBlockers(queue.root, scanQueue(queue, scope));
}

/** Returns the agent that no longer holds `task` and may still write to its worktree. */
export function findPreviousHolder(root: string, task: Task): string | undefined {
  const agent = task.usesWorktree ? findUnreleasedAgent(task) : undefined;
  if (agent === undefined || (task.location.state === 'active' && task.location.agent === agent)) return undefined;
  return isWorkingByRecords(root, agent, task.id) ? agent : undefined;
}

/** Records that `agent`, from which `task` was taken, no longer writes to its worktree. */
export function releaseWorktree(task: Task, agent: string): void {
  appendNote(task, { kind: 'released', agent });
}

/** Returns the id of the task for which a `work` loop named `agent` has a command running. */
export function findRunningTaskId(root: string, agent: string): string | undefined {
  const { task, ...identity } = readRecord(root, agent, 'command');
  if (task === undefined) return undefined;
  const status = getProcessStatus(identity);
  if (status === 'running' || status === 'exited') return status === 'running' ? task : undefined;
  const directory = `active/${agent}`;
  return getLeaseHolderPid(root, directory) !== undefined && !isLeaseHeldBy(root, directory, process.pid)
    ? task
    : undefined;
}

/** Returns whether the records of `agent` show a command or a turn on task `id` that has not ended. */
export function isWorkingByRecords(root: string, agent: string, id: string): boolean {
  if (findRunningTaskId(root, agent) === id) return true;
  const { turn, delivery } = readActivity(root, agent);
  const { lifecycle, server } = readAgentRecord(root, agent);
  if (delivery.taskId !== id || lifecycle === 'stopped') return false;
  // An agent without hooks records no turn, so only the dispatcher or its next `rescan` can tell that it has stopped.
  return isTurnInProgress(turn) || (server !== undefined && turn.changedAt < getDeliveryTime(delivery));
}
