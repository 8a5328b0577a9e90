/* Claims one task for an agent. `select.ts` chooses it, and `agents/assign.ts` adds its worktree. */

import { isStatUnchanged, lstatIfExists } from '../system/files.ts';
import { getActiveLocation, getTaskPath } from '../task/location.ts';
import { toRouteFields } from '../task/route.ts';
import type { Task } from '../task/task.ts';
import type { TrailEntryInput } from '../task/trail.ts';
import { findAttachments } from './attachments.ts';
import { findAgentSpec, markChanged, type QueueContext } from './context.ts';
import { confirmDependencies } from './dependencies.ts';
import { reconcileWithFinished } from './duplicates.ts';
import { containsTask, findFinishedTask, findTaskById, findTaskLocations, listHeldLocations } from './find.ts';
import { readTask, toTask } from './read.ts';
import type { AgentRouting } from './routing.ts';
import type { QueueSnapshot } from './scan.ts';
import { isTaskRoutedTo } from './select.ts';
import { appendEntries, appendNote, generateUniqueId, renameFinishedDuplicates, renameTask } from './store.ts';
import { getRequestedDirectory } from './work-directory.ts';
import { waitForWriteCompletion } from './write-detection.ts';

/** A file that changed this recently is still being written. */
const RECENT_WRITE_MS = 10;

export type ClaimOutcome =
  | { type: 'claimed'; task: Task }
  /** A process is writing the file, so the tasks behind it go first. */
  | { type: 'being-written' }
  /** Another agent claimed it. The rest of the snapshot is still good to choose from. */
  | { type: 'lost' }
  /** The snapshot is out of date. */
  | { type: 'stale' };

/** Claims `selected`, which `selectNextTask` chose from `snapshot`. A task that `agent` already holds is kept. */
export async function claimTask(
  queue: QueueContext,
  snapshot: QueueSnapshot,
  agent: AgentRouting,
  selected: Task,
): Promise<ClaimOutcome> {
  const isQueued = selected.location.state === 'queued';
  const result = isQueued ? await claimQueuedTask(queue, snapshot, agent, selected) : ensureClaimEntry(queue, selected);
  if (result) return result === 'being-written' ? { type: 'being-written' } : { type: 'claimed', task: result };
  const isLost =
    isQueued && !lstatIfExists(selected.path) && !containsTask(queue.root, getActiveLocation(agent.name), selected.id);
  return { type: isLost ? 'lost' : 'stale' };
}

/** Writes the claim entry of a task that a plain `mv` gave to its holder, or whose claimer crashed after the rename. */
export function ensureClaimEntry(queue: QueueContext, task: Task): Task | undefined {
  // A scan can miss the real task during its rename, and then see only an orphaned write.
  if (task.trail.length === 0 && findTaskById(queue, task.id)?.path !== task.path) return undefined;
  renameFinishedDuplicates(queue, task.id, task);
  if (!task.claim && !task.parseError) return writeClaimEntry(queue, task, task);
  if (!task.unrecordedAliases) return task;
  return appendEntries(task, ...createAliasNotes(task)) ? readTask(queue, task.location, task.id) : undefined;
}

async function claimQueuedTask(
  queue: QueueContext,
  snapshot: QueueSnapshot,
  agent: AgentRouting,
  selected: Task,
): Promise<Task | 'being-written' | undefined> {
  const current = readTask(queue, selected.location, selected.id);
  markChanged(queue, selected.path);
  if (!current || !isStatUnchanged(selected.stat, current.stat))
    return current?.stat.ino === selected.stat.ino && Date.now() - current.stat.ctimeMs < RECENT_WRITE_MS
      ? 'being-written'
      : undefined;
  // A partial read missed a trail above much appended text. With an entry at the end, the next one finds it.
  if (!isTaskRoutedTo(snapshot.agents, agent, current)) return void appendNote(current, { kind: 'seen' });
  if (!(await waitForWriteCompletion(queue.root, current))) return 'being-written';
  if (!confirmDependencies(queue, snapshot, selected)) return undefined;
  const relation = reconcileWithFinished(queue, snapshot, current);
  if (relation === 'moved') return undefined;
  const [finishedId] = renameFinishedDuplicates(queue, current.id, current);

  const location = getActiveLocation(agent.name);
  const renamed = renameTask(queue, current, location) && readTask(queue, location, current.id);
  if (!renamed) return undefined;
  // The agent's own hook or rescan may have found the file and written the entry already.
  if (renamed.claim && renamed.trail.indexOf(renamed.claim) >= current.trail.length) return renamed;
  // Another file took the name just before the rename, and has not been checked.
  if (renamed.stat.ino !== current.stat.ino || renamed.stat.size !== current.stat.size)
    return void renameTask(queue, renamed, selected.location);
  const id =
    !renamed.lastHolder && isIdHeldElsewhere(queue, renamed) ? generateUniqueId(queue, renamed.id) : renamed.id;
  if (id !== renamed.id && !renameTask(queue, renamed, location, id)) return undefined;
  const { metadata, unrecordedAliases } = selected;
  const held = {
    ...renamed,
    trail: current.trail,
    metadata,
    unrecordedAliases,
    id,
    path: getTaskPath(queue.root, location, id),
  };
  return writeClaimEntry(
    queue,
    held,
    toTask(queue, { ...held, location: selected.location }),
    relation === 'repeat' ? finishedId : undefined,
  );
}

/** Two files with one id can be claimed at the same time. At least one of the claimers then sees the other here. */
function isIdHeldElsewhere(queue: QueueContext, task: Task): boolean {
  return findTaskLocations(queue.root, task.id, listHeldLocations(queue.root))
    .filter(({ directory }) => directory !== task.location.directory)
    .some((location) => (readTask(queue, location, task.id)?.stat.ino ?? task.stat.ino) !== task.stat.ino);
}

/** `queued` is the task as it resolves in the directory that it came from, which decides the step. */
function writeClaimEntry(queue: QueueContext, held: Task, queued: Task, repeatedId?: string): Task | undefined {
  const isWritten = appendEntries({ ...held, location: queued.location }, ...createAliasNotes(held), {
    event: 'claimed',
    agent: held.location.agent,
    step: queued.step,
    from: queued.location.directory,
    as: queued.address,
    seen: held.trail.length,
    ...toRouteFields(queued, held.trail),
    of: repeatedId,
    text: formatClaimText(queue, { ...queued, location: held.location }, repeatedId),
  });
  return isWritten ? readTask(queue, held.location, held.id) : undefined;
}

/** With these in its trail, every later reader of `task` gets task ids in `after`, without a scan. */
function createAliasNotes({ unrecordedAliases }: Task): TrailEntryInput[] {
  return [...(unrecordedAliases ?? [])].map(([alias, id]) => ({ event: 'note', kind: 'alias', as: alias, of: id }));
}

/** Returns what the new holder needs to know beyond the author's text. */
function formatClaimText(queue: QueueContext, task: Task, repeatedId?: string): string {
  const { step, steps, builder, metadata, lastTransition } = task;
  const spec = findAgentSpec(queue, task.location.agent ?? '');
  // In a team with worktrees, the agent may still be in that of its last task.
  const needsDirectory = metadata.cwd || step > 1 || (spec && queue.routing.worktree);
  const dependencies = metadata.after.flatMap((id) => findFinishedTask(queue, id, 'abridged') ?? []);
  return [
    steps.length > 1 && `Step ${step} of ${steps.length} (${steps.map((name) => name ?? 'any agent').join(', ')}).`,
    step > 1 && `Check the work above. \`tmuxq done\` approves it; \`tmuxq reject\` sends it back to ${builder}.`,
    lastTransition?.event === 'rejected' &&
      `${lastTransition.agent ?? 'tmuxq'} sent it back. Fix what that verdict above asks for.`,
    repeatedId && `This is a repeat of the finished task ${repeatedId}, which has mostly the same text.`,
    needsDirectory && !task.usesWorktree && `Folder: ${getRequestedDirectory(queue, task)}`,
    ...dependencies.map(({ id, path }) => `Result of ${id}: ${path}`),
    ...findAttachments(queue.root, task)
      .entries()
      .map(([target, path]) => `The linked file ${target} is at: ${path}`),
    spec?.instructions && `Your standing instructions: ${spec.instructions}`,
  ]
    .filter(Boolean)
    .join('\n');
}
