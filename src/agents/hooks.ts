/* What runs in the agent's own process: its CLI's hooks, and `rescan`. Both can deliver the next task. */
import type { Adapter, HookEvent } from '../adapters/adapter.ts';
import { findAgentSpec, loadQueue, type QueueContext } from '../queue/context.ts';
import { listTaskIds } from '../queue/find.ts';
import { scanAndReconcile } from '../queue/reconcile.ts';
import { includeUnreconciled } from '../queue/scopes.ts';
import { listHeldTasks } from '../queue/select.ts';
import { DISPATCHER_LEASE_DIRECTORY, getLeaseHolderPid } from '../system/lease.ts';
import { getActiveLocation } from '../task/location.ts';
import { getClaimKey, type Task } from '../task/task.ts';
import { commitAndRemoveWorktrees, listFinishedWithWorktree } from '../worktrees/cleanup.ts';
import { claimNextTask } from './assign.ts';
import { createNudge, formatNudge, isNudge } from './nudge.ts';
import { addWorktreeBlockers, isWorkingByRecords } from './previous-holder.ts';
import { isAgentPaused } from './records.ts';
import { beginUsagePeriod, recordTokenUsage } from './token-usage.ts';
import {
  applyTurnEvent,
  findLostTaskId,
  getNudgeKind,
  isAfterUserTurn,
  type Nudge,
  QUEUE_INITIATOR,
  type TurnEvent,
  type TurnInitiator,
  type TurnState,
} from './turn.ts';
import { readActivity, recordTurnEvent } from './turn-store.ts';

/** Records `event`. Returns the hook's output, if any: at the end of a turn, the next nudge. */
export async function handleHookEvent(
  root: string,
  agent: string,
  adapter: Adapter,
  event: HookEvent,
): Promise<object | undefined> {
  const hook = { conversationId: event.conversation, transcriptPath: event.transcriptPath };
  const listHeldTaskIds = (): string[] => listTaskIds(root, getActiveLocation(agent));
  recordTokenUsage(root, agent, adapter, event);
  switch (event.type) {
    case 'stop': {
      const { hasBackgroundWork } = event;
      const line = await handleStop(root, agent, {
        type: 'stop',
        heldTaskIds: listHeldTaskIds(),
        hasBackgroundWork,
        hook,
      });
      return line ? adapter.hooks?.reply(line) : undefined;
    }
    case 'limit-reset': {
      const heldTaskIds = listHeldTaskIds();
      const lostTaskId = findLostTaskId(readActivity(root, agent), heldTaskIds);
      recordTurnEvent(root, agent, { type: 'limit-reset', heldTaskIds, hook });
      if (!lostTaskId) return undefined;
      return adapter.hooks?.blockPrompt?.(`tmuxq: not continuing task "${lostTaskId}", which ${agent} no longer holds`);
    }
    case 'prompt': {
      const isAutomatic = event.isAutomatic || isNudge(event.text) || event.text.trim() === adapter.clearCommand;
      const initiator: TurnInitiator = isAutomatic
        ? QUEUE_INITIATOR
        : { type: 'user', heldTaskId: listHeldTaskIds()[0] };
      recordTurnEvent(root, agent, { type: 'prompt', initiator, hook });
      return undefined;
    }
    default:
      recordTurnEvent(root, agent, { type: event.type === 'start' ? 'session-start' : event.type, hook });
      return undefined;
  }
}

/** Claims a task for `agent` unless it is paused. The caller prints the task's path, which counts as its delivery. */
export async function rescanForAgent(queue: QueueContext, agent: string): Promise<Task | undefined> {
  const { root } = queue;
  const task = isAgentPaused(root, agent) ? undefined : await claimNextTask(queue, agent);
  if (task && getNudgeKind(readActivity(root, agent).delivery, getClaimKey(task)) === 'assign')
    recordTurnEvent(root, agent, { type: 'nudge', nudge: createNudge('assign', task) });
  if (task) beginUsagePeriod(root, agent, getClaimKey(task));
  return task;
}

/** Records the end of a turn. Returns the text of the nudge that continues it, if there is one. */
async function handleStop(
  root: string,
  agent: string,
  event: TurnEvent & { type: 'stop' },
): Promise<string | undefined> {
  const now = Date.now();
  const { turn } = applyTurnEvent(readActivity(root, agent), event, now);
  let queue: QueueContext;
  let continuation: Continuation | undefined;
  try {
    queue = loadQueue(root);
    continuation = await selectContinuation(queue, agent, turn, now);
  } finally {
    // Recorded last, so that the dispatcher treats the agent as running until the hook has selected a task or failed.
    recordTurnEvent(root, agent, { ...event, nudge: continuation?.nudge });
  }
  if (continuation) beginUsagePeriod(root, agent, continuation.nudge.claimKey);
  // A dispatcher commits and removes worktrees in the background, where no agent waits for it.
  if (getLeaseHolderPid(root, DISPATCHER_LEASE_DIRECTORY) === undefined) {
    const finishedTasks = listFinishedWithWorktree(queue).filter((task) => task.lastHolder === agent);
    await commitAndRemoveWorktrees(queue, finishedTasks, (name, id) => isWorkingByRecords(root, name, id));
  }
  return continuation?.line;
}

interface Continuation {
  nudge: Nudge;
  line: string;
}

async function selectContinuation(
  queue: QueueContext,
  agent: string,
  turn: TurnState,
  now: number,
): Promise<Continuation | undefined> {
  const { root } = queue;
  const isSuspended = isAfterUserTurn(turn, now) || isAgentPaused(root, agent);
  // Only the dispatcher can clear a conversation, so it delivers the next task of a `fresh` agent.
  const isFresh = findAgentSpec(queue, agent)?.fresh;
  const snapshot =
    isSuspended || isFresh
      ? addWorktreeBlockers(root, await scanAndReconcile(queue, undefined, includeUnreconciled))
      : undefined;
  const task = snapshot ? listHeldTasks(snapshot, agent)[0] : await claimNextTask(queue, agent);
  if (!task || isSuspended) return undefined;
  const kind = getNudgeKind(readActivity(root, agent).delivery, getClaimKey(task));
  if (!kind || (kind === 'remind' && turn.hasBackgroundWork) || (kind === 'assign' && isFresh)) return undefined;
  return { nudge: createNudge(kind, task), line: formatNudge(queue, kind, task, { agent }) };
}
