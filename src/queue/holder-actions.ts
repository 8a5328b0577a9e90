/* What an agent does with a task that it holds: `done`, `fail`, `reject`, `handoff` and `block`. */

import { writeFileSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { parseAddress } from '../config/names.ts';
import { TmuxqError } from '../system/errors.ts';
import { ensureDirectory, flushPath, isRealDirectory, listDirectory, readFileBytes } from '../system/files.ts';
import { isValidId } from '../task/id.ts';
import { getActiveLocation, type TaskLocation } from '../task/location.ts';
import type { Task } from '../task/task.ts';
import type { TransitionEvent } from '../task/trail.ts';
import { EVENT_BY_ACTION, type HolderAction, planTransition } from '../task/transitions.ts';
import { ensureClaimEntry } from './claim.ts';
import { findAgentSpec, type QueueContext } from './context.ts';
import { findTask, findTaskById, mayBeOrphanedWrite } from './find.ts';
import { ORPHANED_TEXT_PATTERN } from './listing.ts';
import { readTask } from './read.ts';
import { generateOrphanedTextPath, transitionTask } from './store.ts';

export interface HolderRequest {
  agent: string;
  /** An id, a unique prefix or a path. */
  task: string;
  message?: string;
  /** The exit status of the `work` command that did the step. */
  exitStatus?: number;
}

export interface TransitionResult {
  id: string;
  /** Where the task is now, or will be once a deferred rename is committed. */
  location: TaskLocation;
}

export function completeTask(queue: QueueContext, request: HolderRequest): TransitionResult {
  return applyHolderAction(queue, request, { type: 'done' });
}

export function failTask(queue: QueueContext, request: HolderRequest): TransitionResult {
  return applyHolderAction(queue, request, { type: 'fail' });
}

export function rejectTask(queue: QueueContext, request: HolderRequest): TransitionResult {
  return applyHolderAction(queue, request, { type: 'reject' });
}

export function handOffTask(queue: QueueContext, request: HolderRequest, to: string): TransitionResult {
  const address = parseAddress(to);
  assertHandoffAllowed(queue, request.agent, [address]);
  if (address === request.agent)
    throw new TmuxqError('usage', `${address} already holds it`, 'name another agent or role');
  return applyHolderAction(queue, request, { type: 'handoff', address });
}

/** Without `dependencyNames`, the task waits for the user's answer. */
export function blockTask(
  queue: QueueContext,
  request: HolderRequest,
  dependencyNames: string[] = [],
): TransitionResult {
  const dependencyIds = [...new Set(dependencyNames.map((name) => findTask(queue, name).id))];
  return applyHolderAction(queue, request, { type: 'block', dependencyIds });
}

/** Throws unless the `hands_to` of `agent` allows each of `addresses`. An undefined address means any agent. */
export function assertHandoffAllowed(
  queue: QueueContext,
  agent: string | undefined,
  addresses: (string | undefined)[],
): void {
  const allowed = agent ? findAgentSpec(queue, agent)?.handsTo : undefined;
  if (!allowed) return;
  for (const address of addresses) {
    if ([address ?? '', ...(findAgentSpec(queue, address ?? '')?.roles ?? [])].some((name) => allowed.includes(name)))
      continue;
    const hint = allowed.length > 0 ? `use one of: ${allowed.join(', ')}` : 'its hands_to is empty';
    throw new TmuxqError('not-permitted', `${agent} may not hand work to ${address ?? 'an unnamed agent'}`, hint);
  }
}

function applyHolderAction(queue: QueueContext, request: HolderRequest, action: HolderAction): TransitionResult {
  const { agent, message: text, exitStatus } = request;
  const event = EVENT_BY_ACTION[action.type];
  const found = readHeldTask(queue, request) ?? findTask(queue, request.task);
  // If the user has deleted t1, its result must not go to t10.
  if (/\d$/.test(request.task) && found.id.startsWith(request.task) && /\d/.test(found.id[request.task.length] ?? ''))
    throw new TmuxqError('task-not-found', `no task "${request.task}"`, `if you mean ${found.id}, give all of that id`);
  const isHeld = found.location.state === 'active' && found.location.agent === agent;
  const task = isHeld ? ensureClaimEntry(queue, found) : undefined;
  if (task) {
    const isRepeat = task.deferredTransition?.event === event;
    const location = isRepeat
      ? planTransition(task, action)?.location
      : transitionTask(queue, task, { ...action, agent, text, exitStatus });
    if (location) return { id: task.id, location };
  }
  const current = isHeld ? findTask(queue, found.id) : found;
  // The agent's own editor may have replaced the file since it was read.
  if (isHeld && current.path === found.path) return applyHolderAction(queue, request, action);
  return handleMovedTask(queue, request, event, current);
}

/** The common case needs no search. */
function readHeldTask(queue: QueueContext, { agent, task: id }: HolderRequest): Task | undefined {
  const location = getActiveLocation(agent);
  const task =
    isValidId(id) && isRealDirectory(queue.root, location.directory) ? readTask(queue, location, id) : undefined;
  return task && mayBeOrphanedWrite(task) ? findTaskById(queue, id) : task;
}

/** Repeating an action that took effect succeeds. Any other fails. In both cases a new message is saved to a file. */
function handleMovedTask(
  queue: QueueContext,
  { agent, message }: HolderRequest,
  event: TransitionEvent,
  task: Task,
): TransitionResult {
  const last = task.history.findLast((entry) => entry.agent === agent);
  const text = message?.replace(/\r\n?/g, '\n').trim();
  const wasMovedThere = last?.event === 'claimed' && event === task.location.state && !text;
  const isRepeat = last?.event === event || wasMovedThere;
  const savedPath =
    message && text && !(isRepeat && last?.text?.trim() === text) && saveOrphanedText(queue, agent, task.id, message);
  if (isRepeat) return { id: task.id, location: task.location };
  const problem = `${task.id} is not held by ${agent}: it is now ${relative(queue.root, task.path)}`;
  throw new TmuxqError(
    'task-moved',
    problem,
    `stop work on it${savedPath ? `; your text is kept in ${savedPath}` : ''}`,
  );
}

function saveOrphanedText(queue: QueueContext, agent: string, id: string, message: string): string {
  const { directory } = getActiveLocation(agent);
  const text = `${message.trimEnd()}\n`;
  ensureDirectory(queue.root, directory);
  const existingPath = listDirectory(`${queue.root}/${directory}`)
    .filter(
      (entry) => entry.isFile() && ORPHANED_TEXT_PATTERN.test(entry.name) && entry.name.startsWith(id.slice(0, 40)),
    )
    .map(({ name }) => `${queue.root}/${directory}/${name}`)
    .find((path) => readFileBytes(path).toString() === text);
  if (existingPath) return existingPath;
  const path = generateOrphanedTextPath(queue, directory, id);
  writeFileSync(path, text, { flag: 'wx', flush: true });
  flushPath(dirname(path));
  return path;
}
