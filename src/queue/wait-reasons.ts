/* Explains why an unfinished task is not being worked on. Pure. */

import { explainManualMerge, findMergeDelay, isAtMergeStep } from '../task/merge-entries.ts';
import { getClosedState, getDependencyIds, getDuplicatedId, type Task } from '../task/task.ts';
import { findUnfinishedTask, type QueueSnapshot } from './scan.ts';
import { isDependencyDone, isTaskRoutedTo } from './select.ts';

const MAX_CYCLE_IDS = 8;
const MAX_QUESTION_LENGTH = 200;
/** The reasons that only the user can remove. */
const PROBLEM_KINDS = ['invalid', 'dependency', 'unroutable', 'blocked', 'duplicate', 'unmerged'] as const;

export interface WaitReason {
  kind:
    | (typeof PROBLEM_KINDS)[number]
    /** The file is empty or open, or shares its id. */
    | 'file-not-ready'
    | 'previous-holder'
    | 'unfinished-dependency'
    | 'setup'
    | 'merge'
    | 'free-agent';
  /** For a problem: what is missing may appear in a moment, as when a script is still adding tasks or agents. */
  isTransient?: boolean;
  message: string;
}

/** Tasks of which each waits for the next, and the index of one of them. */
interface Cycle {
  members: Task[];
  index: number;
}

export function needsUser(reason: WaitReason | undefined): boolean {
  return PROBLEM_KINDS.some((kind) => kind === reason?.kind);
}

/** Finds dependency cycles once for all tasks of `snapshot`. `isOpenForWriting` adds what the snapshot cannot show. */
export function createWaitExplainer(
  snapshot: QueueSnapshot,
  isOpenForWriting?: (task: Task) => boolean,
): (task: Task) => WaitReason | undefined {
  const cycles = findCycles(snapshot);
  return (task) => {
    const { parseError, location, path } = task;
    if (parseError)
      return { kind: 'invalid', isTransient: true, message: `line ${parseError.line}: ${parseError.cause}` };
    const previousHolder = snapshot.previousHolders.get(path);
    if (previousHolder)
      return { kind: 'previous-holder', message: `waits until ${previousHolder} has stopped working in its worktree` };
    const setup: WaitReason | undefined = snapshot.unpreparedPaths.has(path)
      ? { kind: 'setup', message: 'waits for setup in its worktree' }
      : undefined;
    if (location.state !== 'queued' && location.state !== 'blocked') return setup;
    const cycle = cycles.get(task);
    if (cycle) return { kind: 'dependency', message: `in a cycle of waiting tasks: ${formatCycle(cycle)}` };
    if (location.state === 'blocked') return explainBlocked(snapshot, task);
    if (task.isEmpty) return { kind: 'file-not-ready', message: 'the file is empty' };
    if (snapshot.editedPaths.has(path) || isOpenForWriting?.(task))
      return { kind: 'file-not-ready', message: 'an editor or another program has the file open' };
    if (snapshot.tasksById.get(task.id)?.length !== 1)
      return { kind: 'file-not-ready', message: 'another unfinished task has the same id' };
    const closedState = getClosedState(task);
    if (closedState) return { kind: 'file-not-ready', message: `will not run, since its status is ${closedState}` };
    const duplicatedId = getDuplicatedId(task);
    if (duplicatedId) return { kind: 'duplicate', message: `a possible duplicate of ${duplicatedId}` };
    const unclaimed = (): WaitReason =>
      isAtMergeStep(task, snapshot.agents) ? explainMerge(snapshot, task) : explainUnclaimed(snapshot, task);
    return explainDependencies(snapshot, task) ?? setup ?? unclaimed();
  };
}

/** As `createWaitExplainer`, but the nearest problem among the tasks that one depends on is its problem too. */
export function createChainExplainer(snapshot: QueueSnapshot): (task: Task) => WaitReason | undefined {
  const explain = createWaitExplainer(snapshot);
  const reasons = new Map(snapshot.tasks.map((task) => [task, explain(task)]));
  const dependents = mapDependents(snapshot);
  const causes = new Map<Task, { task: Task; reason: WaitReason }>();
  for (const [task, reason] of reasons) {
    // With no agent at all, the team is yet to be started.
    if (reason && needsUser(reason) && (snapshot.agents.length > 0 || reason.kind !== 'unroutable'))
      causes.set(task, { task, reason });
  }
  // A breadth-first search, since the loop also visits the entries that it adds.
  for (const [task, cause] of causes)
    for (const dependent of dependents.get(task) ?? []) causes.getOrInsert(dependent, cause);
  return (task) => {
    const cause = causes.get(task);
    if (cause && cause.task !== task) return { ...cause.reason, message: `${cause.task.id}: ${cause.reason.message}` };
    const reason = reasons.get(task) ?? explain(task);
    return !cause && reason && needsUser(reason) ? { kind: 'free-agent', message: reason.message } : reason;
  };
}

/** By unfinished task, those that wait for it. */
function mapDependents(snapshot: QueueSnapshot): Map<Task, Task[]> {
  const dependents = new Map<Task, Task[]>();
  for (const task of snapshot.tasks)
    for (const dependency of listUnfinishedDependencies(snapshot, task))
      dependents.getOrInsert(dependency, []).push(task);
  return dependents;
}

function listUnfinishedDependencies(snapshot: QueueSnapshot, task: Task): Task[] {
  return getDependencyIds(task).flatMap((id) => findUnfinishedTask(snapshot, id) ?? []);
}

function explainBlocked(snapshot: QueueSnapshot, task: Task): WaitReason {
  const ids = getDependencyIds(task);
  const missingId = ids.find((id) => !findUnfinishedTask(snapshot, id) && !snapshot.finishedDependencies.has(id));
  if (missingId) return { kind: 'dependency', isTransient: true, message: `blocked on ${missingId}, which is missing` };
  if (ids.length > 0) return { kind: 'unfinished-dependency', message: `blocked on ${ids.join(', ')}` };
  const { event, kind, text = '' } = task.lastTransition ?? {};
  const cause =
    kind === 'conflict'
      ? 'conflicted five times; '
      : event === 'rejected' || event === 'requeued'
        ? `${event} three times; `
        : '';
  return {
    kind: 'blocked',
    message: `${cause}needs an answer${text && `: ${text.split('\n', 1)[0]?.slice(0, MAX_QUESTION_LENGTH)}`}`,
  };
}

function explainDependencies(snapshot: QueueSnapshot, task: Task): WaitReason | undefined {
  const pendingIds = task.metadata.after.filter((id) => !isDependencyDone(snapshot, id));
  const brokenId = pendingIds.find((id) => !findUnfinishedTask(snapshot, id));
  if (brokenId === undefined)
    return pendingIds.length > 0
      ? { kind: 'unfinished-dependency', message: `after ${pendingIds.join(', ')}` }
      : undefined;
  const matches = snapshot.ambiguousDependencies.get(brokenId);
  if (matches)
    return { kind: 'dependency', message: `after ${brokenId}, which is ambiguous: it matches ${matches.join(', ')}` };
  const state = snapshot.finishedDependencies.get(brokenId)?.location.state;
  const outcome = state === 'failed' ? 'failed' : state === 'canceled' ? 'was canceled' : 'is missing';
  return { kind: 'dependency', isTransient: !state, message: `after ${brokenId}, which ${outcome}` };
}

function explainMerge({ teamRoute }: QueueSnapshot, task: Task): WaitReason {
  const delay = findMergeDelay(task)?.text?.split('\n', 1)[0];
  if (delay) return { kind: 'unmerged', isTransient: true, message: `not merged: ${delay}` };
  const cause = explainManualMerge(task, teamRoute);
  if (cause) return { kind: 'unmerged', message: `waits for tmuxq merge, since ${cause}` };
  return { kind: 'merge', message: `waits for the dispatcher to merge it into ${teamRoute.target}` };
}

function explainUnclaimed({ agents }: QueueSnapshot, task: Task): WaitReason {
  const { address } = task;
  if (agents.some((agent) => isTaskRoutedTo(agents, agent, task)) || (!address && agents.length === 0))
    return { kind: 'free-agent', message: `waits for ${address ?? 'a free agent'}` };
  const names = agents.filter((agent) => address && agent.addresses.includes(address)).map(({ name }) => name);
  const message = !address
    ? 'no agent may take it: not its author, a run agent or its only reviewer'
    : names.length === 0
      ? `no agent answers to ${address}`
      : `only ${names.join(', ')} answers to ${address}, and no agent reviews its own first step`;
  return { kind: 'unroutable', isTransient: true, message };
}

/** Returns the tasks that a topological sort leaves over: those in a cycle, and those that depend on one. */
function findCycleBlockedTasks(snapshot: QueueSnapshot): Set<Task> {
  const dependents = mapDependents(snapshot);
  const pendingCounts = new Map<Task, number>();
  for (const tasks of dependents.values())
    for (const task of tasks) pendingCounts.set(task, (pendingCounts.get(task) ?? 0) + 1);
  const sorted = [...dependents.keys()].filter((task) => !pendingCounts.has(task));
  for (const task of sorted) {
    for (const dependent of dependents.get(task) ?? []) {
      const pendingCount = (pendingCounts.get(dependent) ?? 0) - 1;
      if (pendingCount > 0) pendingCounts.set(dependent, pendingCount);
      else if (pendingCounts.delete(dependent)) sorted.push(dependent);
    }
  }
  return new Set(pendingCounts.keys());
}

/** Returns the cycle of each task that is in one, and visits each task once. The others only depend on a cycle. */
function findCycles(snapshot: QueueSnapshot): Map<Task, Cycle> {
  const blockedTasks = findCycleBlockedTasks(snapshot);
  const cycles = new Map<Task, Cycle>();
  const visited = new Set<Task>();
  for (const start of blockedTasks) {
    const path: Task[] = [];
    let task: Task | undefined = start;
    while (task && !visited.has(task)) {
      visited.add(task);
      path.push(task);
      task = listUnfinishedDependencies(snapshot, task).find((other) => blockedTasks.has(other));
    }
    const members = task && path.includes(task) ? path.slice(path.indexOf(task)) : [];
    for (const [index, member] of members.entries()) cycles.set(member, { members, index });
  }
  return cycles;
}

function formatCycle({ members, index }: Cycle): string {
  const isTruncated = members.length >= MAX_CYCLE_IDS;
  const length = isTruncated ? MAX_CYCLE_IDS - 1 : members.length + 1;
  const ids = Array.from({ length }, (_, offset) => members[(index + offset) % members.length]?.id);
  return (isTruncated ? [...ids, '…'] : ids).join(' → ');
}
