/* Merges tasks for `tmuxq merge` and for the dispatcher, and records each decision in the task. */

import { TEAM_FILE } from '../config/team.ts';
import type { QueueContext } from '../queue/context.ts';
import { findTaskById, followTask } from '../queue/find.ts';
import { rereadIfUnmoved } from '../queue/read.ts';
import { type ScanScope, scanQueue } from '../queue/scan.ts';
import { appendNote, finalizeTransition, transitionTask } from '../queue/store.ts';
import { getWorktreePath } from '../queue/work-directory.ts';
import { getErrorMessage, hasErrorCode, TmuxqError } from '../system/errors.ts';
import { readSafeSettings, runGit } from '../system/git.ts';
import { getTerminalLocation } from '../task/location.ts';
import { findMergeDelay, findMergeNote, isAtMergeStep, listBypassedSteps } from '../task/merge-entries.ts';
import type { Task } from '../task/task.ts';
import { findLastGrant, isBranchUnchanged, isStepCommitted } from '../task/worktree-entries.ts';
import { isCommitPending, listFinishedWithWorktree } from '../worktrees/cleanup.ts';
import { commitFinishedTask, commitStep } from '../worktrees/commit.ts';
import { mergeIntoWorktree } from '../worktrees/dependencies.ts';
import { createNoBranchError } from '../worktrees/diff.ts';
import { containsCommit } from '../worktrees/merge-tree.ts';
import { openWorktree } from '../worktrees/prepare.ts';
import { followTaskRename } from '../worktrees/rename.ts';
import {
  CHECK_WORKTREE_ID,
  findRepository,
  findWorktree,
  getBranchName,
  getBranchRef,
  type Repository,
  resolveCommit,
  withWorktreeLock,
} from '../worktrees/repository.ts';
import { createMissingTargetError } from '../worktrees/target.ts';
import type { TeamCommandContext } from '../worktrees/team-commands.ts';
import { type Candidate, type CheckHistory, getBatchKey, MergeBatch, type MergeDecision } from './batch.ts';
import { BranchInspector, sortByAge } from './branch-status.ts';

const MIN_GIT_VERSION = [2, 38] as const;
/** One batch can run `check` a dozen times. */
const MERGE_LOCK_TIMEOUT_MS = 12 * 60 * 60_000;

export interface MergeOutcome {
  id: string;
  isMerged: boolean;
  /** One line, which names the target. */
  message: string;
}

export interface MergeOptions extends TeamCommandContext {
  /** The dispatcher's. With it, `check` is not repeated for a target and a batch that have not changed. */
  checkHistory?: CheckHistory;
}

export function assertMergeable(queue: QueueContext, task: Task): void {
  const isAtStep = isAtMergeStep(task, queue.routing.agents);
  if (!isAtStep && task.location.state !== 'done')
    throw new TmuxqError(
      'wrong-state',
      `${task.id} is ${task.location.state}`,
      'only a task that is done or at its merge step can be merged',
    );
  if (!isAtStep && !findLastGrant(task)) throw createNoBranchError(task);
}

/** Lists the tasks that wait at the merge step, and the done ones that are not merged. */
export function listMergeableTasks(queue: QueueContext): Task[] {
  const isWaiting = (task: Task): boolean => isAtMergeStep(task, queue.routing.agents) && !task.parseError;
  const scope: ScanScope = ({ backlog }) =>
    backlog.listInOrder('outline').filter(({ outline }) => isWaiting(outline.template));
  const waiting = scanQueue(queue, scope).tasks.filter(isWaiting);
  const uncommitted = listFinishedWithWorktree(queue).filter((task) => isCommitPending(queue.root, task));
  const unmerged = new BranchInspector(queue).listUnmergedTasks().map(({ task }) => task);
  return [...new Map([...waiting, ...uncommitted, ...unmerged].map((task) => [task.id, task])).values()];
}

export async function assertGitCanMerge(repository: Repository): Promise<void> {
  const [version = '', major, minor] = /(\d+)\.(\d+)\S*/.exec(await runGit(repository, ['version'])) ?? [];
  if (Number(major) * 1000 + Number(minor) < MIN_GIT_VERSION[0] * 1000 + MIN_GIT_VERSION[1])
    throw new TmuxqError(
      'git',
      `merging needs git ${MIN_GIT_VERSION.join('.')} or later, and this is ${version}`,
      'upgrade it',
    );
}

/** One merge or `clean` runs at a time in a root. */
export function withMergeLock<T>(root: string, signal: AbortSignal, action: () => Promise<T>): Promise<T> {
  return withWorktreeLock(root, CHECK_WORKTREE_ID, action, { timeoutMs: MERGE_LOCK_TIMEOUT_MS, signal });
}

/** Merges `tasks`, oldest first and each after its dependencies. Returns an outcome for each. */
export async function mergeTasks(queue: QueueContext, tasks: Task[], options: MergeOptions): Promise<MergeOutcome[]> {
  const outcomes = new Map<string, MergeOutcome>();
  const ordered = sortByDependencies(sortByAge(tasks));
  // A task without a branch needs no repository.
  for (const task of ordered.filter((each) => !findLastGrant(each)))
    outcomes.set(task.id, finishMergeStep(queue, task, 'it has no branch'));
  if (outcomes.size < ordered.length) {
    const repository = await findRepository(queue.root);
    await assertGitCanMerge(repository);
    const settings = await readSafeSettings(repository, repository.path);
    await withMergeLock(queue.root, options.signal, () =>
      mergeBranches(queue, { ...repository, settings }, ordered.filter(findLastGrant), options, outcomes),
    );
  }
  return ordered.map(({ id }) => outcomes.get(id) ?? readOutcome(queue, id));
}

async function mergeBranches(
  queue: QueueContext,
  repository: Repository,
  tasks: Task[],
  options: MergeOptions,
  outcomes: Map<string, MergeOutcome>,
): Promise<void> {
  for (const task of tasks.filter((each) => !isStepCommitted(each)))
    await (task.location.state === 'done'
      ? commitFinishedTask(queue, task.id)
      : commitWaitingTask(queue, repository, task));
  const inspector = new BranchInspector(queue);
  const candidatesByTarget = new Map<string, Candidate[]>();
  for (const task of tasks.flatMap((each) => rereadIfUnmoved(queue, each) ?? [])) {
    const status = inspector.getStatus(task);
    if (!status) continue;
    const { state, target, base, commit, tip, branch } = status;
    if (state === 'merged') outcomes.set(task.id, finishMergeStep(queue, task, `it is already merged in ${target}`));
    else if (!tip && commit !== base && !isBranchUnchanged(task))
      outcomes.set(task.id, delayTask(task, `its branch ${branch} no longer exists`));
    else if (state === 'empty') outcomes.set(task.id, finishMergeStep(queue, task, 'its branch has no changes'));
    else if (!target)
      outcomes.set(task.id, delayTask(task, `it has no target, and HEAD is detached; set target in ${TEAM_FILE}`));
    else if (tip && tip !== commit && !containsCommit(repository, tip, commit))
      outcomes.set(
        task.id,
        delayTask(task, `${branch} was rewritten after its review; cancel and requeue it, or merge it with git`),
      );
    else candidatesByTarget.getOrInsert(target, []).push({ task, base, commit });
  }
  for (const [target, candidates] of candidatesByTarget) {
    const tip = await resolveCommit(repository, `refs/heads/${target}`);
    if (!tip) {
      const error = createMissingTargetError(target);
      if (candidates.length === tasks.length) throw error;
      for (const { task } of candidates) outcomes.set(task.id, delayTask(task, getErrorMessage(error)));
      continue;
    }
    const remaining = options.checkHistory ? omitKnownFailures(tip, candidates) : candidates;
    const recordDecision = async (candidate: Candidate, decision: MergeDecision): Promise<void> =>
      void outcomes.set(candidate.task.id, await applyDecision(queue, repository, target, candidate, decision));
    await new MergeBatch(
      { queue, repository, target, commandContext: options, checkHistory: options.checkHistory ?? {}, recordDecision },
      remaining,
    ).mergeAll();
  }
}

/** Commits the work of a task at the merge step, also if a plain `mv` took it there in the middle of a step. */
function commitWaitingTask(queue: QueueContext, repository: Repository, waiting: Task): Promise<void> {
  return withWorktreeLock(queue.root, waiting.id, async () => {
    const task = rereadIfUnmoved(queue, waiting);
    if (!task || isStepCommitted(task)) return;
    await followTaskRename(queue, repository, task);
    const worktree = await findWorktree(repository, getWorktreePath(queue.root, task.id));
    if (worktree) await commitStep(queue, repository, worktree, task);
  });
}

/** Omits the candidates that wait because `check` failed on the target alone, unless `tip` or the batch has changed. */
function omitKnownFailures(tip: string, candidates: Candidate[]): Candidate[] {
  const { failed = [], others = [] } = Object.groupBy(candidates, ({ task }) =>
    findMergeDelay(task)?.key === undefined ? 'others' : 'failed',
  );
  const key = getBatchKey(tip, failed);
  const isUnchanged =
    failed.every(({ task }) => findMergeDelay(task)?.key === key) && others.every(({ task }) => findMergeDelay(task));
  return isUnchanged ? others : candidates;
}

async function applyDecision(
  queue: QueueContext,
  repository: Repository,
  target: string,
  { task: candidateTask, commit }: Candidate,
  decision: MergeDecision,
): Promise<MergeOutcome> {
  const { id } = candidateTask;
  // A merge is recorded even if the task has just been moved, since it has happened.
  const task = followTask(queue, candidateTask) ?? candidateTask;
  if (decision.type === 'delayed') return delayTask(task, decision.cause, decision.key);
  if (decision.type !== 'merged') return returnToBuilder(queue, repository, target, candidateTask, decision);
  const hasLaterCommits = ((await resolveCommit(repository, getBranchRef(id))) ?? commit) !== commit;
  const remark = hasLaterCommits ? `; ${getBranchName(id)} has later commits that no review saw, which stay there` : '';
  const description = `${target} as ${decision.mergeCommit.slice(0, 12)}${remark}`;
  appendNote(task, { kind: 'merged', commit, target, head: decision.mergeCommit, text: `Merged into ${description}.` });
  return finishMergeStep(queue, task, `merged into ${description}`);
}

/** Ends the merge step of a task that is at it. A done task stays as it is. */
function finishMergeStep(queue: QueueContext, task: Task, message: string): MergeOutcome {
  const current = rereadIfUnmoved(queue, task);
  if (current && isAtMergeStep(current, queue.routing.agents)) {
    // It ends as after a plain `mv`, so that the steps which it bypassed do not run on merged work.
    if (listBypassedSteps(current).length > 0)
      finalizeTransition(queue, current, getTerminalLocation('done'), Date.now());
    else transitionTask(queue, current, { type: 'done' });
  }
  return { id: task.id, isMerged: true, message };
}

/** Writes the cause into the trail, unless it is there already. */
export function delayTask(task: Task, cause: string, key?: string): MergeOutcome {
  const previous = findMergeDelay(task);
  if (previous?.text !== cause.trimEnd() || previous.key !== key)
    appendNote(task, { kind: 'unmerged', key, text: cause });
  return { id: task.id, isMerged: false, message: `not merged: ${cause.split('\n', 1)[0]}` };
}

/** Merges the target into the task's worktree first, so that the builder finds the conflict or the failure there. */
function returnToBuilder(
  queue: QueueContext,
  repository: Repository,
  target: string,
  returned: Task,
  decision: Extract<MergeDecision, { text: string }>,
): Promise<MergeOutcome> {
  const { id } = returned;
  return withWorktreeLock(queue.root, id, async () => {
    const task = rereadIfUnmoved(queue, returned);
    if (!task) return readOutcome(queue, id);
    const conflict = await openWorktree(queue, repository, task, { name: target, commit: decision.targetCommit })
      .then((worktree) => mergeIntoWorktree(worktree, decision.targetCommit, target))
      .catch((error: unknown) => {
        if (hasErrorCode(error, 'aborted')) throw error;
        return `${decision.type === 'conflict' ? `${decision.text}\n` : ''}Merge ${target} into the branch yourself, since tmuxq could not: ${getErrorMessage(error)}`;
      });
    const text =
      decision.type === 'conflict'
        ? (conflict ?? decision.text)
        : `${decision.text}\n\n${conflict ?? `tmuxq has merged ${target} into the worktree.`}`;
    const location = transitionTask(queue, task, { type: 'return', isConflict: decision.type === 'conflict', text });
    return {
      id,
      isMerged: false,
      message: `${text.split('\n', 1)[0]}${location ? ` It is now in ${location.directory}/.` : ''}`,
    };
  });
}

/** For a task that got no decision here: another process has merged or moved it, or its delay has not changed. */
function readOutcome(queue: QueueContext, id: string): MergeOutcome {
  const task = findTaskById(queue, id);
  const mergeNote = task && findMergeNote(task);
  if (mergeNote) return { id, isMerged: true, message: `it is already merged in ${mergeNote.target}` };
  const cause =
    task &&
    (findMergeDelay(task) ?? (task.lastTransition?.event === 'rejected' ? task.lastTransition : undefined))?.text;
  const state = task?.location.state ?? 'gone';
  return { id, isMerged: false, message: `not merged: ${cause?.split('\n', 1)[0] ?? `it is now ${state}`}` };
}

/** A stable topological order. */
function sortByDependencies(tasks: Task[]): Task[] {
  const tasksById = new Map(tasks.map((task) => [task.id, task]));
  const [visited, sorted] = [new Set<Task>(), [] as Task[]];
  const visitTask = (task: Task | undefined): void => {
    if (!task || visited.has(task)) return;
    visited.add(task);
    for (const id of task.metadata.after) visitTask(tasksById.get(id));
    sorted.push(task);
  };
  for (const task of tasksById.values()) visitTask(task);
  return sorted;
}
