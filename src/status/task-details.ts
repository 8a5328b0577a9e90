import { scanWithWorktreeBlockers } from '../agents/previous-holder.ts';
import { BranchInspector } from '../merge/branch-status.ts';
import type { QueueContext } from '../queue/context.ts';
import { findUnfinishedTask } from '../queue/scan.ts';
import { includeTasks } from '../queue/scopes.ts';
import { readNamedTask } from '../queue/task-text.ts';
import { createWaitExplainer } from '../queue/wait-reasons.ts';
import { type TaskInfo, toTaskInfo } from './task-list.ts';

/** A task as `show --json` gives it. Its `result` is the whole text, not the first line. */
export interface TaskDetails extends TaskInfo {
  /** The file, with its trail. */
  text: string;
}

export function listTaskDetails(queue: QueueContext, names: string[]): TaskDetails[] {
  const files = names.map((name) => readNamedTask(queue, name));
  const ids = files.map(({ task }) => task.id);
  const snapshot = scanWithWorktreeBlockers(queue, includeTasks(queue, ids));
  const explain = createWaitExplainer(snapshot);
  const inspector = new BranchInspector(queue);
  return files.map(({ task, bytes }) => {
    const scanned = findUnfinishedTask(snapshot, task.id);
    const waiting = scanned?.path === task.path ? explain(scanned)?.message : undefined;
    return { ...toTaskInfo(task, waiting, inspector), result: task.result ?? null, text: bytes.toString() };
  });
}
