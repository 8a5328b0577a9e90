import type { QueueContext } from '../queue/context.ts';
import { findTask } from '../queue/find.ts';
import { cancelTask, type OperatorRequest, type OperatorResult } from '../queue/operator-actions.ts';
import { BranchInspector } from './branch-status.ts';

/** As `cancelTask`. Only an unmerged done task can be canceled, so git is first asked whether the user has merged it. */
export function cancelUnlessMerged(queue: QueueContext, request: OperatorRequest): OperatorResult {
  const task = findTask(queue, request.task);
  if (task.location.state === 'done') new BranchInspector(queue).getStatus(task);
  return cancelTask(queue, { ...request, task: task.path });
}
