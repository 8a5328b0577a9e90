import { isDeepStrictEqual } from 'node:util';
import { parseDurationMs } from '../../config/fields.ts';
import { loadQueue, type QueueContext } from '../../queue/context.ts';
import { scanQueue } from '../../queue/scan.ts';
import { includeTasks } from '../../queue/scopes.ts';
import type { TaskInfo } from '../../status/task-list.ts';
import { EXIT_STATUS, type ExitStatus, TmuxqError } from '../../system/errors.ts';
import { isTerminalState } from '../../task/location.ts';
import { isTerminal, printJson, printToStderr, STDERR, writeAll } from '../../terminal/stdio.ts';
import { formatDuration } from '../../terminal/text.ts';
import type { ParsedArguments } from '../arguments.ts';
import { waitAcrossDisconnections } from '../resumable-wait.ts';

const CLEAR_LINE = '\r\x1b[K';
const MAX_TIMER_DELAY_MS = 2 ** 31 - 1;
const BLOCKER_CHECK_INTERVAL_MS = 3000;

interface WaitBlocker {
  /** Identifies the blocker, so that it is printed once. */
  key: string;
  message: string;
  /** No agent holds a task, which is also briefly true between two steps. */
  isIdleTeam?: boolean;
}

export async function run({ positionals, values, flags }: ParsedArguments): Promise<ExitStatus> {
  if (positionals.length > 0 === !!flags.all)
    throw new TmuxqError('usage', 'name the tasks or give --all, as in: tmuxq wait --all');
  const signal = values.timeout === undefined ? undefined : createTimeoutSignal(parseTimeoutMs(values.timeout));
  const queue = loadQueue(values.root);
  const startedAt = Date.now();
  const drawProgressLine = (line = ''): void => void (isTerminal(STDERR) && writeAll(STDERR, CLEAR_LINE + line));
  let unfinishedTasks: TaskInfo[] = [];
  let progressedAt = startedAt;
  const onProgress = (all: TaskInfo[]): void => {
    const current = all.filter(({ state }) => !isTerminalState(state));
    if (!isDeepStrictEqual(current, unfinishedTasks)) progressedAt = Date.now();
    unfinishedTasks = current;
    drawProgressLine(
      `${all.length - unfinishedTasks.length} of ${all.length} ended, ${formatDuration(Date.now() - startedAt)}`,
    );
  };
  const printedKeys = new Set<string>();
  const printBlockers = async (): Promise<void> => {
    for (const { key, message, isIdleTeam } of await findWaitBlockers(queue, unfinishedTasks).catch(() => [])) {
      const hasRecentProgress = Date.now() - progressedAt < BLOCKER_CHECK_INTERVAL_MS / 2;
      if (printedKeys.has(key) || unfinishedTasks.length === 0 || (isIdleTeam && hasRecentProgress)) continue;
      printedKeys.add(key);
      drawProgressLine();
      printToStderr(`still waiting: ${message}`);
    }
  };
  const timer = setInterval(printBlockers, BLOCKER_CHECK_INTERVAL_MS);
  const waited = waitAcrossDisconnections(queue, flags.all ? 'all' : positionals, {
    signal,
    onProgress,
    log: printToStderr,
  });
  const { ok, aborted, tasks, missing } = await waited.finally(() => clearInterval(timer));
  drawProgressLine();
  if (flags.json) printJson({ ok, aborted, tasks, missing });
  if (aborted) await printBlockers();
  for (const { id, state, waiting, result } of tasks) {
    const detail = waiting ?? result;
    if (state !== 'done' || waiting) printToStderr(`${id} is ${state}${detail ? `: ${detail}` : ''}`);
  }
  for (const id of missing) printToStderr(`${id} is gone`);
  if (aborted) printToStderr(`timed out after ${values.timeout?.replace(/\d$/, '$&s')}`);
  if (aborted) return EXIT_STATUS.timeout;
  return ok ? EXIT_STATUS.yes : EXIT_STATUS.no;
}

/** Returns the problems that may keep these tasks from finishing and that the task files alone do not show. */
async function findWaitBlockers(queue: QueueContext, unfinishedTasks: TaskInfo[]): Promise<WaitBlocker[]> {
  const [{ createSnapshotCollector }, { toStatus }] = await Promise.all([
    import('../../status/collect.ts'),
    import('../../status/status.ts'),
  ]);
  const ids = new Set(unfinishedTasks.map(({ id }) => id));
  const { problems, agents } = toStatus(
    queue,
    await createSnapshotCollector(queue, () => scanQueue(queue, includeTasks(queue, ids)))(),
    {},
    { unmerged: [], keptWorktreeCount: 0 },
  );
  const blockers = problems
    .filter(({ kind, task }) => ids.has(task ?? '') || ['crashed', 'dialog', 'limited'].includes(kind))
    .map(({ kind, task, agent, message }) => ({ key: `${kind} ${task} ${agent}`, message }));
  const [first] = unfinishedTasks;
  if (blockers.length > 0 || !first?.waiting || agents.some(({ task }) => task)) return blockers;
  const message = `no agent is at work, and ${first.id} is ${first.state}: ${first.waiting}; see: tmuxq status`;
  return [{ key: 'idle', message, isIdleTeam: true }];
}

/** Counts from the start of this process, as the caller does. */
function createTimeoutSignal(timeoutMs: number): AbortSignal {
  return AbortSignal.timeout(Math.max(0, Math.ceil(timeoutMs - performance.now())));
}

/** A bare number is seconds, as for timeout(1). */
function parseTimeoutMs(text: string): number {
  const timeoutMs = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : parseDurationMs(text);
  if (timeoutMs === undefined)
    throw new TmuxqError('usage', `--timeout "${text}" is not a duration`, `write it like 90s, 45m or 2h`);
  return Math.min(Math.ceil(timeoutMs), MAX_TIMER_DELAY_MS);
}
