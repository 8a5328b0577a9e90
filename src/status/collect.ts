import {
  type Agent,
  captureAgentPanes,
  inspectAgents,
  listTeamPanes,
  type PaneCaptureCache,
} from '../agents/inspect.ts';
import { addWorktreeBlockers } from '../agents/previous-holder.ts';
import { type QueueContext, refreshTeam } from '../queue/context.ts';
import { type QueueSnapshot, scanQueue } from '../queue/scan.ts';
import type { WatchContext } from '../queue/watch.ts';
import { findLeaseHolder } from '../tmux/ownership.ts';
import type { Pane } from '../tmux/pane.ts';

/** Without watch events the queue is still rescanned, in case one was lost, for at most this share of the time. */
const MAX_RESCAN_DUTY_CYCLE = 1 / 1000;
const MIN_RESCAN_INTERVAL_MS = 900;
const MAX_RESCAN_INTERVAL_MS = 5000;

/** The queue and the agents at the time `now`. */
export interface SystemSnapshot {
  queueSnapshot: QueueSnapshot;
  agents: Agent[];
  now: number;
  hasDispatcher: boolean;
  /** The pane of the dispatcher that `up` started. */
  dispatcherPane?: Pane;
}

/** Returns a function that collects a snapshot, and reuses the scan and the captures that have not changed. */
export function createSnapshotCollector(
  queue: QueueContext,
  scan: (queue: QueueContext) => QueueSnapshot | Promise<QueueSnapshot> = scanQueue,
): (watchContext?: WatchContext) => Promise<SystemSnapshot> {
  let captures: PaneCaptureCache | undefined;
  let lastScan: { snapshot: QueueSnapshot; changeCount?: number; scannedAt: number; expiresAt: number } | undefined;
  return async (watchContext) => {
    refreshTeam(queue);
    // Screens first: an agent that is idle in its capture has then finished moving its tasks.
    const panes = await listTeamPanes(queue);
    captures = await captureAgentPanes(panes, captures);
    const now = Date.now();
    const changeCount = watchContext?.getChangeCount();
    if (
      !lastScan ||
      !watchContext ||
      changeCount !== lastScan.changeCount ||
      now > lastScan.expiresAt ||
      now < lastScan.scannedAt
    ) {
      const snapshot = addWorktreeBlockers(queue.root, await scan(queue));
      const intervalMs = Math.min(
        MAX_RESCAN_INTERVAL_MS,
        Math.max(MIN_RESCAN_INTERVAL_MS, (Date.now() - now) / MAX_RESCAN_DUTY_CYCLE),
      );
      lastScan = { snapshot, changeCount, scannedAt: now, expiresAt: now + intervalMs };
    }
    const agents = await inspectAgents(queue, lastScan.snapshot, captures);
    const dispatcherPane = panes.find(({ metadata }) => !metadata?.agent);
    const isDispatcherMoved =
      dispatcherPane && !dispatcherPane.exitStatus && dispatcherPane.metadata?.root !== queue.root;
    return {
      queueSnapshot: lastScan.snapshot,
      agents,
      now: Date.now(),
      hasDispatcher: !isDispatcherMoved && findLeaseHolder(queue.root) !== undefined,
      dispatcherPane,
    };
  };
}
