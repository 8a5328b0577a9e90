import type { Agent } from '../agents/inspect.ts';
import type { AgentState } from '../agents/state.ts';
import type { QueueContext } from '../queue/context.ts';
import { runWatchLoop } from '../queue/watch.ts';
import { lstatIfExists } from '../system/files.ts';
import { getClockOffsetMs, isOnSshfs, SSHFS_TIME_RESOLUTION_MS } from '../system/sshfs.ts';
import type { TaskState } from '../task/location.ts';
import { createSnapshotCollector } from './collect.ts';
import { createFinishedTaskFinder } from './finished-tasks.ts';
import { IdleDetector } from './idle.ts';
import { TaskChangeTracker } from './task-changes.ts';

export interface QueueEvent {
  time: string;
  /** A task's new state, or an agent's; or that an agent `started`, is `restarting` or `completed` a turn. */
  event: TaskState | 'invalid' | AgentState | 'started' | 'restarting' | 'completed';
  task: string | null;
  agent: string | null;
}

/** Emits the differences between consecutive snapshots. No log is kept, so earlier events are not emitted. */
export async function followEvents(
  queue: QueueContext,
  signal: AbortSignal | undefined,
  emit: (event: QueueEvent) => void,
): Promise<void> {
  const collectSnapshot = createSnapshotCollector(queue);
  const findFinishedTasks = createFinishedTaskFinder(queue);
  const idleDetector = new IdleDetector(queue);
  const startedAt = Date.now();
  const startedAtOnDisk =
    startedAt + getClockOffsetMs(queue.root) - (isOnSshfs(queue.root) ? 2 * SSHFS_TIME_RESOLUTION_MS : 0);
  const tracker = new TaskChangeTracker(startedAt, ({ path, stat }) => lstatIfExists(path)?.ctimeMs !== stat.ctimeMs);
  let agents: Map<string, Agent> | undefined;
  const emitEvent = (event: QueueEvent['event'], task?: string, agent?: string): void =>
    emit({ time: new Date().toISOString(), event, task: task ?? null, agent: agent ?? null });
  await runWatchLoop(queue, signal, async (watchContext) => {
    if (idleDetector.isUnchanged(watchContext)) return false;
    const system = await idleDetector.collectSnapshot(watchContext, () => collectSnapshot(watchContext));
    const finishedTasks = findFinishedTasks(system.queueSnapshot, watchContext.changedIds).filter(
      ({ stat }) => stat.ctimeMs >= startedAtOnDisk,
    );
    for (const [id, event, agent] of tracker.recordScan(system.queueSnapshot.tasks, finishedTasks, Date.now()))
      emitEvent(event, id, agent);
    for (const agent of agents ? system.agents : []) {
      for (const event of listAgentChanges(agent, agents?.get(agent.name)))
        emitEvent(event, agent.heldTasks[0]?.id, agent.name);
    }
    for (const name of agents?.keys() ?? [])
      if (!system.agents.some((agent) => agent.name === name)) emitEvent('stopped', undefined, name);
    agents = new Map(system.agents.map((agent) => [agent.name, agent]));
    return false;
  });
}

function listAgentChanges(agent: Agent, before?: Agent): QueueEvent['event'][] {
  const { state, pane, turn } = agent;
  const isDown = (each?: Agent): boolean => !each || each.state === 'stopped' || each.state === 'crashed';
  // The placeholder that holds a pane during a restart has a new pid but the old metadata.
  const isRespawned = pane?.pid !== before?.pane?.pid && pane?.encodedMetadata !== before?.pane?.encodedMetadata;
  const isLaunch = !isDown(agent) && (isDown(before) || isRespawned);
  const isRestart = isLaunch && before !== undefined && before.state !== 'stopped';
  const hasCompleted = turn.hasHooks
    ? (turn.status === 'completed' || turn.status === 'continued') && turn.changedAt !== before?.turn.changedAt
    : before?.state === 'running' &&
      state === 'ready' &&
      !isLaunch &&
      (pane?.inputToken !== '' || agent.hasWorker || turn.hasHistory);
  return [
    ...(isRestart ? (['restarting'] as const) : []),
    ...(isLaunch ? (['started'] as const) : []),
    ...(hasCompleted ? (['completed'] as const) : []),
    ...(state !== (before?.state ?? 'stopped') ? [state] : []),
  ];
}
