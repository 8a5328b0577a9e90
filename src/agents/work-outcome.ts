/* Turns the outcome of a worker's command into the task's transition. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger, QueueContext } from '../queue/context.ts';
import {
  blockTask,
  completeTask,
  failTask,
  type HolderRequest,
  rejectTask,
  type TransitionResult,
} from '../queue/holder-actions.ts';
import { isDisconnection } from '../system/disconnection.ts';
import { getErrorMessage, hasErrorCode, ignoreSystemError, TmuxqError } from '../system/errors.ts';
import type { CommandResult } from '../system/run-command.ts';
import type { Task } from '../task/task.ts';
import { canReject } from '../task/transitions.ts';

const RETRY_DELAY_MS = 200;
/** Those of a command that SIGHUP, SIGINT, SIGKILL or SIGTERM ended. */
const STOP_SIGNAL_STATUSES = [129, 130, 137, 143];
const WORKER_ABORT_TIMEOUT_MS = 1000;

export type WorkOutcome =
  | ({ type: 'exited' } & CommandResult)
  /** The command was not run. An `invalid` task fails, and an `unsafe` one blocks. */
  | { type: 'invalid' | 'unsafe'; cause: string };

export interface OutcomeContext {
  agent: string;
  signal: AbortSignal;
  log: Logger;
}

/**
 * A scheduler or a service manager signals each process of a job, and may reach the command before the loop. So a command
 * that a signal ended has failed only if `signal` does not abort soon after.
 */
export async function waitForWorkerAbort(outcome: WorkOutcome, signal: AbortSignal): Promise<void> {
  if (outcome.type === 'exited' && STOP_SIGNAL_STATUSES.includes(outcome.exitStatus))
    await sleep(WORKER_ABORT_TIMEOUT_MS, undefined, { signal }).catch(() => {});
}

/** While the disk is full or the mount has dropped, keeps the result and tries again. A result that cannot be written is logged. */
export async function recordOutcome(
  queue: QueueContext,
  { agent, signal, log }: OutcomeContext,
  task: Task,
  outcome: WorkOutcome,
): Promise<TransitionResult> {
  const message = formatOutcome(outcome);
  for (let attempt = 1; ; attempt++) {
    try {
      return applyOutcome(queue, { agent, task: task.id, message }, task, outcome);
    } catch (error) {
      const isDisconnected = isDisconnection(queue.root, error);
      if (error instanceof TmuxqError && !isDisconnected) throw error;
      const lines = [
        `cannot write the result of ${task.id}: ${getErrorMessage(error)}; it follows`,
        ...message
          .trimEnd()
          .split('\n')
          .map((line) => `> ${line}`),
      ];
      // The log may be on the same disk.
      if (attempt === 1) ignoreSystemError(() => lines.forEach((line) => void log(line)));
      if (!(isDisconnected || isDiskFull(error)) || signal.aborted)
        throw new TmuxqError('launch-failed', `the result of ${task.id} was not written: ${getErrorMessage(error)}`);
      await sleep(RETRY_DELAY_MS);
    }
  }
}

export function isDiskFull(error: unknown): boolean {
  return hasErrorCode(error, 'ENOSPC', 'EDQUOT');
}

function applyOutcome(
  queue: QueueContext,
  request: HolderRequest & { message: string },
  task: Task,
  outcome: WorkOutcome,
): TransitionResult {
  if (outcome.type !== 'exited')
    return outcome.type === 'unsafe' ? blockTask(queue, request) : failTask(queue, request);
  const { exitStatus } = outcome;
  const transition = exitStatus === 0 ? completeTask : canReject(task) ? rejectTask : failTask;
  try {
    return transition(queue, { ...request, exitStatus });
  } catch (error) {
    // Such as a task that has no room left for its result.
    if (!(error instanceof TmuxqError) || hasErrorCode(error, 'task-moved')) throw error;
    return failTask(queue, {
      ...request,
      exitStatus,
      message: `${error.message}\n\n${request.message.slice(0, 1000)}`,
    });
  }
}

/** A listing shows only the first line, so that of a failure has the exit status and the last line of output. */
function formatOutcome(outcome: WorkOutcome): string {
  if (outcome.type !== 'exited') return `Not run: ${outcome.cause}.`;
  const { exitStatus, stdout, combinedOutput } = outcome;
  if (exitStatus === 0) return stdout.trim() ? stdout : combinedOutput;
  const lastLine = combinedOutput.trim().split('\n').at(-1)?.slice(0, 200);
  const summary = [`The command ended with status ${exitStatus}`, lastLine].filter(Boolean).join(': ');
  return summary.endsWith(combinedOutput.trim()) ? summary : `${summary}\n\n${combinedOutput}`;
}
