import { isTerminalState } from './location.ts';
import { applyExternalAdvance, type ReplayedState, replayTrail } from './replay.ts';
import { type AddressResolver, type Route, resolveRoute, type TeamRoute } from './route.ts';
import type { TaskFile } from './task-file.ts';

/** A task file with its trail replayed and its route resolved. */
export interface Task extends TaskFile, ReplayedState, Route {
  /** The agent or role that may take the current step. Undefined when any agent may. */
  address?: string;
  /** The address of the directory in which the file first appeared. */
  initialAddress?: string;
  timeoutMs: number;
  /** The agent that added the task. */
  author?: string;
  /** Set if the dispatcher wrote this task as a report. */
  reportKind?: string;
  /** The task ids that a scan put in `after`, by the alias that the file has. The next claim records them. */
  unrecordedAliases?: ReadonlyMap<string, string>;
}

/** What a task takes from its team. */
export interface TaskDefaults {
  route: TeamRoute;
  timeoutMs: number;
  getAddresses: AddressResolver;
}

export function resolveTask(file: TaskFile, { route, timeoutMs, getAddresses }: TaskDefaults): Task {
  const { metadata, location, trail } = file;
  const addedEntry = trail[0]?.event === 'added' ? trail[0] : undefined;
  const state = replayTrail(trail, location, getAddresses);
  const initialAddress = trail.length > 0 ? addedEntry?.as : location.address;
  const { steps, usesWorktree } = resolveRoute(file, {
    team: route,
    getAddresses,
    initialAddress,
    wasInBareQueue: initialAddress !== undefined && wasInBareQueue(file, state),
    hasStarted: state.lastHolder !== undefined || isTerminalState(location.state),
  });
  applyExternalAdvance(state, file, steps);
  const step = Math.min(state.step, steps.length);
  // The fields of `file` are listed, since spreading it costs a scan as much as reading the files does.
  return {
    id: file.id,
    path: file.path,
    location,
    stat: file.stat,
    metadata: applyRecordedAliases(file),
    trail,
    isEmpty: file.isEmpty,
    parseError: file.parseError,
    ...state,
    step,
    steps,
    usesWorktree,
    initialAddress,
    address: location.address ?? state.claim?.as ?? state.handoffAddress ?? steps[step - 1],
    timeoutMs: metadata.timeoutMs ?? timeoutMs,
    author: addedEntry?.agent,
    reportKind: addedEntry?.kind,
    // A plain `mv` leaves its time only in the file's ctime.
    endedAt: isTerminalState(location.state) ? (state.endedAt ?? Math.floor(file.stat.ctimeMs)) : undefined,
  };
}

/** Replaces each alias in `after` with the task id that the trail records for it. */
function applyRecordedAliases({ metadata, trail }: TaskFile): TaskFile['metadata'] {
  const notes = metadata.after.length > 0 ? trail.filter(({ kind }) => kind === 'alias') : [];
  if (notes.length === 0) return metadata;
  const idsByAlias = new Map(notes.map((note) => [note.as, note.of]));
  return { ...metadata, after: [...new Set(metadata.after.map((name) => idsByAlias.get(name) ?? name))] };
}

function wasInBareQueue({ location, trail }: TaskFile, { step }: ReplayedState): boolean {
  return (
    (location.directory === 'queue' && step === 1) || trail.some((entry) => entry.from === 'queue' && entry.step === 1)
  );
}

/** Returns `<claim time>:<task id>`, which identifies one claim. */
export function getClaimKey(task: Task): string {
  return `${task.claim?.time ?? 0}:${task.id}`;
}

/** Returns when the holder got `task`. */
export function getClaimTime(task: Task): number {
  return task.claim?.time ?? task.stat.ctimeMs;
}

/** Returns the ids that `task` waits for: its `after` while it is queued, or those of its `block --on`. */
export function getDependencyIds({ location, metadata, lastTransition }: Task): string[] {
  if (location.state === 'queued') return metadata.after;
  return (location.state === 'blocked' && lastTransition?.event === 'blocked' && lastTransition.on) || [];
}

/** Returns the state that the `status` of a dropped file names, unless tmuxq has done more than begin to move it there. */
export function getClosedState({ metadata, location, trail }: Task): 'done' | 'canceled' | undefined {
  if (!metadata.closedState || location.state !== 'queued') return undefined;
  const isMovePending = trail.at(-1)?.kind === 'status';
  return trail.length === 0 || isMovePending ? metadata.closedState : undefined;
}

/** Gemini CLI's instruction file. Its name is not reserved, since a stored task may have it: that one has a trail. */
export function isInstructionFile({ id, location }: Pick<Task, 'id' | 'location'>, trail: readonly unknown[]): boolean {
  return id === 'GEMINI' && location.state === 'queued' && trail.length === 0;
}

/** Returns the id of the task that `task` may duplicate, until `requeue` releases it. */
export function getDuplicatedId({ trail, location }: Task): string | undefined {
  if (location.state !== 'queued') return undefined;
  const last = trail.findLast(({ kind, event }) => kind === 'duplicate' || event === 'requeued' || event === 'claimed');
  return last?.kind === 'duplicate' ? last.of : undefined;
}
