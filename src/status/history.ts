/* The history of started tasks, as `log` gives it. It is derived from the trails and git. */

import { readUnrecordedTokens } from '../agents/token-usage.ts';
import { parseDurationMs } from '../config/fields.ts';
import { BranchInspector } from '../merge/branch-status.ts';
import type { QueueContext } from '../queue/context.ts';
import { findTask, listHeldLocations, listTaskIds } from '../queue/find.ts';
import { readTask } from '../queue/read.ts';
import { type ScanScope, scanQueue } from '../queue/scan.ts';
import { TmuxqError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { getTaskPath, parseLocation, TERMINAL_LOCATIONS } from '../task/location.ts';
import { getClaimKey, type Task } from '../task/task.ts';
import { findRecordedTokens, type TokenCounts } from '../task/tokens.ts';
import { INCIDENT_KINDS, type TrailEntry, type TransitionEvent } from '../task/trail.ts';
import { type ListedState, toTaskInfo } from './task-list.ts';

const DEFAULT_SINCE = '24h';
/** File times come from a coarser clock than the times of entries. */
const CTIME_TOLERANCE_MS = 2000;

/** A task as `log --json` gives it. `summary`, `branch` and `merged` are as in `TaskInfo`. */
export interface TaskHistory {
  id: string;
  state: ListedState;
  title: string;
  summary: string | null;
  started: string | null;
  ended: string | null;
  /** From its first claim to its end, or to now. */
  seconds: number | null;
  branch: string | null;
  merged: boolean | null;
  insertions: number | null;
  deletions: number | null;
  steps: StepHistory[];
  incidents: Incident[];
}

/** One period for which an agent held the task. */
export interface StepHistory {
  /** The agent or role that the step is addressed to. Null if any agent may take it. */
  step: string | null;
  agent: string;
  /** `moved` after a plain `mv`, and null while the agent holds the task. */
  outcome: TransitionEvent | 'moved' | null;
  seconds: number;
  tokens: TokenCounts | null;
}

export interface Incident {
  time: string;
  /** The kind of its report, or `reassigned` when `auto_recover` took the task from `agent`. */
  kind: string;
  agent: string | null;
  message: string;
}

export interface HistoryFilter {
  /** Ids, unique prefixes or paths. */
  tasks?: string[];
  /** Leaves out the tasks that ended earlier: a duration such as `12h`, or a date. Without `tasks`, the default is `24h`. */
  since?: string | Date;
}

type TokenFinder = (task: Task, claim: TrailEntry) => TokenCounts | null;

const includeStarted: ScanScope = ({ backlog }) =>
  backlog.listInOrder('outline').filter(({ outline }) => getStartTime(outline.template));

/** Lists the tasks in the order in which they started. */
export function listHistory(queue: QueueContext, filter: HistoryFilter = {}, now = Date.now()): TaskHistory[] {
  const { tasks: names = [], since = names.length > 0 ? new Date(0) : DEFAULT_SINCE } = filter;
  const sinceTime = parseSince(since, now);
  // Read before the trails, so that the counts which a hook records meanwhile are in one of the two.
  const findTokens = createTokenFinder(queue.root);
  const tasks =
    names.length > 0
      ? names.map((name) => findTask(queue, name))
      : [...scanQueue(queue, includeStarted).tasks, ...readChangedFinishedTasks(queue, sinceTime)].filter(getStartTime);
  const inspector = new BranchInspector(queue);
  using _save = inspector.deferCacheSave();
  // A task that moves during the scan is read twice.
  return [...new Map(tasks.map((task) => [task.stat.ino, task])).values()]
    .filter(({ endedAt }) => endedAt === undefined || endedAt >= sinceTime)
    .sort((a, b) => (getStartTime(a) ?? now) - (getStartTime(b) ?? now))
    .map((task) => toTaskHistory(task, inspector, findTokens, now));
}

/** A date without a time zone is local. */
function parseSince(since: string | Date, now: number): number {
  const text = since instanceof Date ? (since.toJSON() ?? String(since)) : since.trim();
  const time = /^\d{4}-\d\d-\d\d/.test(text)
    ? Date.parse(text.length === 10 ? `${text}T00:00` : text)
    : now - (parseDurationMs(text) ?? Number.NaN);
  if (!Number.isNaN(time)) return time;
  throw new TmuxqError(
    'usage',
    `since "${text}" is neither a duration nor a date`,
    'use a value such as 12h, 2027-01-05 or 2027-01-05T22:00',
  );
}

/** The rename that ends a task sets the ctime of its file and directory, so older files are not opened. */
function readChangedFinishedTasks(queue: QueueContext, sinceTime: number): Task[] {
  const hasChanged = (path: string): boolean => (lstatIfExists(path)?.ctimeMs ?? 0) >= sinceTime - CTIME_TOLERANCE_MS;
  return TERMINAL_LOCATIONS.filter(({ directory }) => hasChanged(`${queue.root}/${directory}`)).flatMap((location) =>
    listTaskIds(queue.root, location)
      .filter((id) => hasChanged(getTaskPath(queue.root, location, id)))
      .flatMap((id) => readTask(queue, location, id) ?? []),
  );
}

function createTokenFinder(root: string): TokenFinder {
  const agents = listHeldLocations(root).flatMap(({ state, agent }) => (state === 'active' ? agent : []));
  const unrecorded = new Map(agents.flatMap((agent) => [...readUnrecordedTokens(root, agent)]));
  return (task, claim) => {
    const tokens = unrecorded.get(getClaimKey({ ...task, claim }));
    return tokens === undefined ? findRecordedTokens(task.trail, claim.time) : tokens;
  };
}

/** A task whose `setup` failed is blocked before its first claim. */
function getStartTime({ history }: Task): number | undefined {
  return history.find(({ event }) => event === 'claimed' || event === 'blocked')?.time;
}

function toTaskHistory(task: Task, inspector: BranchInspector, findTokens: TokenFinder, now: number): TaskHistory {
  const branchStatus = inspector.getStatus(task);
  const { id, state, title, summary, ended, branch } = toTaskInfo(task);
  const size = branchStatus && inspector.getChangeSize(branchStatus);
  const startedAt = getStartTime(task);
  return {
    id,
    state,
    title,
    summary,
    started: startedAt === undefined ? null : new Date(startedAt).toISOString(),
    ended,
    seconds: startedAt === undefined ? null : getSecondsBetween(startedAt, task.endedAt ?? now),
    branch,
    merged: !branchStatus || branchStatus.state === 'empty' ? null : branchStatus.state === 'merged',
    insertions: size?.insertionCount ?? null,
    deletions: size?.deletionCount ?? null,
    steps: listSteps(task, findTokens, now),
    incidents: listIncidents(task),
  };
}

function listSteps(task: Task, findTokens: TokenFinder, now: number): StepHistory[] {
  return task.history.flatMap((claim, index) => {
    const agent = getReceivingAgent(claim);
    if (agent === undefined) return [];
    const next = task.history[index + 1];
    const isHeld = !next && task.location.state === 'active' && task.location.agent === agent;
    const isTransitionFromHolder = next?.event !== 'claimed' && parseLocation(next?.from ?? '')?.agent === agent;
    const endedAt = next?.time ?? (isHeld ? now : (task.endedAt ?? task.stat.ctimeMs));
    return {
      step: task.steps[(claim.next ?? claim.step ?? 1) - 1] ?? null,
      agent,
      outcome: isHeld ? null : isTransitionFromHolder ? (next?.event as TransitionEvent) : 'moved',
      seconds: getSecondsBetween(claim.time, endedAt),
      tokens: findTokens(task, claim),
    };
  });
}

/** Returns the agent that `entry` gives the task to, if it is a claim or an answer. */
function getReceivingAgent({ event, agent, into = '' }: TrailEntry): string | undefined {
  if (event === 'claimed') return agent;
  return event === 'answered' ? parseLocation(into)?.agent : undefined;
}

function listIncidents({ trail, history }: Task): Incident[] {
  let holder: string | undefined;
  return trail.flatMap((entry) => {
    if (entry.event !== 'note' && !history.includes(entry)) return [];
    holder = getReceivingAgent(entry) ?? holder;
    const target = parseLocation(entry.into ?? '');
    // A `block --on` waits for other tasks, and not for the user.
    const kind = target?.state === 'blocked' && !entry.on ? 'blocked' : (entry.kind ?? '');
    // Earlier releases wrote these notes without `agent`.
    const agent = target?.agent ?? entry.agent ?? holder ?? null;
    if (target) holder = target.agent;
    if (kind !== 'blocked' && kind !== 'reassigned' && !INCIDENT_KINDS.includes(kind)) return [];
    return { time: new Date(entry.time).toISOString(), kind, agent, message: entry.text ?? '' };
  });
}

function getSecondsBetween(startTime: number, endTime: number): number {
  return Math.max(0, Math.round((endTime - startTime) / 1000));
}
