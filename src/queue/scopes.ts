/* Scopes for a scan that parses only a few queued files. Each snapshot still has every active and blocked task. */

import { PRIORITIES } from '../task/front-matter.ts';
import { getIdSpellings } from '../task/id.ts';
import { getClosedState, getDependencyIds, getDuplicatedId, type Task } from '../task/task.ts';
import { findUnreleasedAgent } from '../task/worktree-entries.ts';
import type { OutlinedFile, QueuedFile } from './backlog.ts';
import type { QueueContext } from './context.ts';
import { getDependencyCache } from './dependencies.ts';
import type { AgentRouting } from './routing.ts';
import type { ScanScope, ScanState } from './scan.ts';
import { isTaskRoutedTo } from './select.ts';

/** By template, which many files share. */
const unreconciledTemplates = new WeakMap<Task, boolean>();

/** Includes the first queued tasks that `agent` may be able to claim, and those of `includeUnreconciled`. */
export class CandidateScope {
  /** Whether the last scan included every candidate. */
  isComplete = false;
  /** The queued tasks of the last scan that are no candidates. Claiming one could overtake a task that was left out. */
  nonCandidatePaths = new Set<string>();
  readonly #agent: AgentRouting;
  #maxCount = 2;

  constructor(agent: AgentRouting) {
    this.#agent = agent;
  }

  /** For when none of the candidates so far could be claimed. */
  increaseLimit(): void {
    this.#maxCount *= 8;
  }

  readonly selectFiles: ScanScope = (state) => {
    const files = state.backlog.listInOrder('outline');
    const candidates = findCandidates(state, files, this.#agent).take(this.#maxCount).toArray();
    this.isComplete = candidates.length < this.#maxCount;
    const others = new Set(listUnreconciledFiles(state, files)).difference(new Set(candidates));
    this.nonCandidatePaths = new Set(others.values().map(({ path }) => path));
    return [...candidates, ...others];
  };
}

export const includeNone: ScanScope = () => [];

/** Includes the queued tasks that a claimer may have to move, rename or release before it chooses. */
export const includeUnreconciled: ScanScope = (state) =>
  listUnreconciledFiles(state, state.backlog.listInOrder('outline'));

/** Includes the tasks with `ids`, and all that they wait for, directly or not. With an alias, it includes the whole queue. */
export function includeTasks(queue: QueueContext, ids: Iterable<string>): ScanScope {
  return ({ backlog, heldTasks, isUnfinished }) => {
    const names = new Set(ids);
    const files = new Set<QueuedFile>();
    for (const name of names) {
      const spellings = getIdSpellings(name);
      const found = spellings.flatMap((id) => backlog.findFiles(id));
      for (const file of found) files.add(file);
      for (const task of [...backlog.getTasks(found), ...heldTasks.filter(({ id }) => spellings.includes(id))]) {
        const dependencyIds = getDependencyIds(task);
        if (!dependencyIds.every((id) => isUnfinished(id) || getDependencyCache(queue).findTask(id)))
          return backlog.listInOrder('task');
        for (const id of dependencyIds) names.add(id);
      }
    }
    return [...files];
  };
}

/** Yields in the order of claiming, and parses only the files whose outlines are routed to `agent`. */
function* findCandidates(
  { backlog, agents, isUnfinished }: ScanState,
  files: readonly OutlinedFile[],
  agent: AgentRouting,
): Generator<QueuedFile> {
  const isRoutedByTemplate = new Map<Task, boolean>();
  const isRouted = (template: Task): boolean => isTaskRoutedTo(agents, agent, template);
  for (const priority of PRIORITIES) {
    for (const file of files.filter(({ outline }) => outline.template.metadata.priority === priority)) {
      const task = isRoutedByTemplate.getOrInsertComputed(file.outline.template, isRouted) && backlog.getTask(file);
      if (task && !task.parseError && !task.metadata.after.some(isUnfinished)) yield file;
    }
  }
}

function listUnreconciledFiles({ backlog, heldTasks }: ScanState, files: readonly OutlinedFile[]): QueuedFile[] {
  return [
    ...new Set([
      ...backlog.listCollidingFiles(),
      ...heldTasks.flatMap(({ id }) => backlog.findFiles(id)),
      ...files.filter(({ outline }) => unreconciledTemplates.getOrInsertComputed(outline.template, isUnreconciled)),
    ]),
  ];
}

function isUnreconciled(task: Task): boolean {
  return (getClosedState(task) ?? getDuplicatedId(task) ?? findUnreleasedAgent(task)) !== undefined;
}
