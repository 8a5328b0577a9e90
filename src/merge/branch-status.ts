/* Asks git whether a task's branch is merged. Listings use this, so it is synchronous and caches what git said. */

import { findCheckout, getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import type { QueueContext } from '../queue/context.ts';
import {
  findFinishedTask,
  findTaskById,
  findTaskLocations,
  listTaskIds,
  listUnfinishedLocations,
} from '../queue/find.ts';
import { appendNote } from '../queue/store.ts';
import { ignoreSystemError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { type Checkout, queryGit } from '../system/git.ts';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import { getQueuedLocation, TERMINAL_LOCATIONS } from '../task/location.ts';
import {
  type BranchState,
  findApprovedEntry,
  findMergeNote,
  findReviewedEntry,
  getRecordedTarget,
  isAtMergeStep,
  MERGE_STEP,
} from '../task/merge-entries.ts';
import type { Task } from '../task/task.ts';
import type { TrailEntry } from '../task/trail.ts';
import { findLastGrant, isBranchUnchanged } from '../task/worktree-entries.ts';
import { isCommitPending } from '../worktrees/cleanup.ts';
import { compareByMerging, containsCommit, isObjectName, type MergeState } from '../worktrees/merge-tree.ts';
import { BRANCH_PREFIX, getBranchName } from '../worktrees/repository.ts';

const CACHE_FILE = '.merge-status.json';
const MAX_CACHE_ENTRIES = 2000;

/** The part of a branch that may be merged. */
export interface BranchStatus {
  branch: string;
  state: BranchState;
  base: string;
  commit: string;
  /** The branch's present commit, if it exists. It differs from `commit` after a change that no review saw. */
  tip?: string;
  /** Undefined if none is recorded or configured, and HEAD is detached. */
  target?: string;
  /** The commit of the target in which the merge was first seen. */
  seenAt?: string;
  conflictPaths: string[];
}

export interface UnmergedTask extends BranchStatus {
  task: Task;
  insertionCount: number;
  deletionCount: number;
}

interface Refs {
  /** Commits by branch name. */
  tips: Map<string, string>;
  currentBranch?: string;
}

/** Reads the branches once, on first use, so each instance is for one listing. */
export class BranchInspector {
  readonly #queue: QueueContext;
  readonly #checkout: Checkout;
  #refs?: Refs;
  #cache?: Map<string, unknown>;
  #isCacheChanged = false;
  #isSaveDeferred = false;
  /** By a target's commit, the tips of the task branches that it contains. */
  readonly #mergedTips = new Map<string, string>();
  /** By a target's commit. */
  readonly #targetTrees = new Map<string, string>();

  constructor(queue: QueueContext) {
    this.#queue = queue;
    this.#checkout = { path: findCheckout(getProjectDirectory(queue.root)) ?? queue.root };
  }

  /** Returns undefined for a task that has had no worktree. Records in the trail a merge, or its loss, when first seen. */
  getStatus(task: Task): BranchStatus | undefined {
    const approved = findApprovedEntry(task);
    if (!isObjectName(approved?.base)) return undefined;
    const { tips } = this.#readRefs();
    const { base } = approved;
    const branch = getBranchName(task.id);
    const tip = tips.get(branch);
    const mergeNote = findMergeNote(task);
    const target = mergeNote?.target ?? this.#getTarget(task);
    const targetTip = tips.get(target ?? '');
    // A step that was given no change has reviewed nothing. Without a review, the whole branch is the work.
    const isReviewed = findReviewedEntry(task) !== undefined && approved.commit !== base;
    const recorded = mergeNote?.commit ?? (isReviewed || !tip ? approved.commit : undefined);
    const commit = isObjectName(recorded) ? recorded : (tip ?? base);
    const status = { branch, base, commit, tip, target, conflictPaths: [] };
    if (mergeNote) {
      if (!tip || !targetTip || !this.#isMergeLost(mergeNote, base, commit, targetTip))
        return { ...status, state: 'merged', seenAt: mergeNote.head };
      ignoreSystemError(() => appendNote(task, { kind: 'unmerged', text: `${target} no longer has its merge` }));
      return { ...status, state: 'unmerged' };
    }
    const isUnchanged = isBranchUnchanged(task) && commit === task.trail.findLast((entry) => entry.base)?.commit;
    if (commit === base || isUnchanged) return { ...status, state: 'empty' };
    if (!targetTip || !this.#isSettled(task)) return { ...status, state: tip ? 'unmerged' : 'empty' };
    const comparison = this.#compare(base, commit, targetTip);
    if (!comparison.isMerged)
      return { ...status, state: tip ? 'unmerged' : 'empty', conflictPaths: comparison.conflictPaths ?? [] };
    // Later commits can hide a squash, and `clean` deletes the branch.
    if (!isCommitPending(this.#queue.root, task))
      ignoreSystemError(() =>
        appendNote(task, { kind: 'merged', commit, target, head: targetTip, text: `Found merged in ${target}.` }),
      );
    return { ...status, state: 'merged' };
  }

  /** Lists the tasks that have a `tmuxq/` branch, in the order in which they were added. */
  listTasksWithBranch(): Task[] {
    const queue = this.#queue;
    if (!lstatIfExists(`${queue.root}/${WORKTREES_DIRECTORY}`) && !queue.routing.worktree) return [];
    const branches = [...this.#readRefs().tips.keys()].filter((name) => name.startsWith(BRANCH_PREFIX));
    if (branches.length === 0) return [];
    // One listing serves all branches, where `findTaskById` lists queue/ for each.
    const locations = listUnfinishedLocations(queue.root);
    const findByBranch = (branch: string): Task | undefined => {
      const id = branch.slice(BRANCH_PREFIX.length);
      const isUnfinished = findTaskLocations(queue.root, id, locations).length > 0;
      return (!isUnfinished && findFinishedTask(queue, id)) || findTaskById(queue, id);
    };
    const tasks = new Map(branches.map((branch) => [branch, findByBranch(branch)]));
    // An id that is no valid branch name has a branch that ends in its hash.
    if ([...tasks].some(([branch, task]) => !task && /-[\da-f]{8}$/.test(branch))) {
      for (const id of [...TERMINAL_LOCATIONS, getQueuedLocation(MERGE_STEP)].flatMap((location) =>
        listTaskIds(queue.root, location),
      ))
        if (tasks.has(getBranchName(id)) && !tasks.get(getBranchName(id)))
          tasks.set(getBranchName(id), findTaskById(queue, id));
    }
    return sortByAge([...tasks.values()].flatMap((task) => (task && findLastGrant(task) ? task : [])));
  }

  /** Lists the tasks that are done or at the merge step, and whose change is not in their target. */
  listUnmergedTasks(): UnmergedTask[] {
    using _save = this.deferCacheSave();
    return this.listTasksWithBranch().flatMap((task) => {
      const status = this.#isSettled(task) ? this.getStatus(task) : undefined;
      if (status?.state !== 'unmerged') return [];
      return { ...status, task, insertionCount: 0, deletionCount: 0, ...this.getChangeSize(status) };
    });
  }

  /** Returns undefined if git no longer has the commits. */
  getChangeSize({ base, commit }: BranchStatus): { insertionCount: number; deletionCount: number } | undefined {
    const stat = this.#getCached(`${base}..${commit}`, () => {
      const { status, stdout } = queryGit(this.#checkout, 'diff-tree', '-r', '-M', '--shortstat', base, commit);
      return status === 0 ? stdout : undefined;
    });
    if (stat === undefined) return undefined;
    const getCount = (pattern: RegExp): number => Number(pattern.exec(stat)?.[1] ?? 0);
    return { insertionCount: getCount(/(\d+) insertion/), deletionCount: getCount(/(\d+) deletion/) };
  }

  /** Until the result is disposed, git's answers are cached only in memory. Otherwise each one rewrites the cache file. */
  deferCacheSave(): Disposable {
    this.#isSaveDeferred = true;
    return {
      [Symbol.dispose]: () => {
        this.#isSaveDeferred = false;
        this.#saveCache();
      },
    };
  }

  #isSettled(task: Task): boolean {
    return task.location.state === 'done' || isAtMergeStep(task, this.#queue.routing.agents);
  }

  /** The team's target replaces a recorded one that has been deleted. */
  #getTarget(task: Task): string | undefined {
    const { tips, currentBranch } = this.#readRefs();
    const recorded = getRecordedTarget(task);
    if (recorded && tips.has(recorded)) return recorded;
    // The user may have checked out a task's branch to read it, which merges nothing.
    return (
      this.#queue.routing.target ?? recorded ?? (currentBranch?.startsWith(BRANCH_PREFIX) ? undefined : currentBranch)
    );
  }

  /** Returns whether the target has been reset since `mergeNote`, and no longer has the change. */
  #isMergeLost({ head, target }: TrailEntry, base: string, commit: string, targetTip: string): boolean {
    if (head === targetTip) return false;
    // One git call answers for all branches that were merged whole.
    const mergedTips = this.#mergedTips.getOrInsertComputed(targetTip, () => {
      const args = ['--format=%(objectname)', `--merged=${targetTip}`, `refs/heads/${BRANCH_PREFIX}`];
      return queryGit(this.#checkout, 'for-each-ref', ...args).stdout;
    });
    if (mergedTips.includes(commit)) return false;
    // By its name, since the merge may be newer than `targetTip`.
    if (isObjectName(head) && containsCommit(this.#checkout, `refs/heads/${target}`, head)) return false;
    const comparison = this.#compare(base, commit, targetTip);
    return !comparison.isMerged && !comparison.isUnknown;
  }

  #compare(base: string, commit: string, targetTip: string): MergeState {
    return this.#getCached(
      `${commit} ${targetTip}`,
      (): MergeState => {
        const targetTree = this.#targetTrees.getOrInsertComputed(
          targetTip,
          () => queryGit(this.#checkout, 'rev-parse', `${targetTip}^{tree}`).stdout,
        );
        // Most branches in a listing are not merged, so ancestry is asked only if the merge gives no answer.
        const state = compareByMerging(this.#checkout, base, commit, targetTip, targetTree);
        const isUnknown = !state.isMerged && state.isUnknown;
        return isUnknown && containsCommit(this.#checkout, targetTip, commit) ? { isMerged: true } : state;
      },
      (state) => state.isMerged || !state.isUnknown,
    );
  }

  #readRefs(): Refs {
    if (this.#refs) return this.#refs;
    // No field may need the commit itself, since git then fails for all branches if one is broken.
    const format = '--format=%(HEAD)%(objectname) %(refname:lstrip=2)';
    const { stdout } = queryGit(this.#checkout, 'for-each-ref', format, 'refs/heads');
    const rows = [...stdout.matchAll(/^([* ])(\w+) (.*)$/gm)].map(([, mark, tip = '', name = '']) => ({
      mark,
      tip,
      name,
    }));
    this.#refs = {
      tips: new Map(rows.map(({ name, tip }) => [name, tip])),
      currentBranch: rows.find(({ mark }) => mark === '*')?.name,
    };
    return this.#refs;
  }

  /** Each key is made of commits, so its value never goes stale. */
  #getCached<T>(key: string, compute: () => T, isCacheable: (value: T) => boolean = Boolean): T {
    this.#cache ??= new Map(Object.entries(readJsonFile(`${this.#queue.root}/active/${CACHE_FILE}`)));
    if (this.#cache.get(key)) return this.#cache.get(key) as T;
    const value = compute();
    if (!isCacheable(value)) return value;
    this.#cache.set(key, value);
    this.#isCacheChanged = true;
    this.#saveCache();
    return value;
  }

  #saveCache(): void {
    if (!this.#cache || !this.#isCacheChanged || this.#isSaveDeferred) return;
    const entries = [...this.#cache].slice(-MAX_CACHE_ENTRIES);
    ignoreSystemError(() => writeJsonFile(this.#queue.root, 'active', CACHE_FILE, Object.fromEntries(entries)));
    this.#isCacheChanged = false;
  }
}

/** Oldest first, by when each was added, so that a task which has been returned does not lose its turn. */
export function sortByAge(tasks: Task[]): Task[] {
  const getAddedTime = ({ trail, stat }: Task): number => trail[0]?.time ?? stat.mtimeMs;
  return tasks.toSorted((a, b) => getAddedTime(a) - getAddedTime(b) || (a.id < b.id ? -1 : 1));
}
