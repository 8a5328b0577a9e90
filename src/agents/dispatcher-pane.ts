/* The dispatcher that `up` starts, and the team that `up` passes to it. */

import { deflateSync, inflateSync } from 'node:zlib';
import { findRoot, getProjectDirectory } from '../config/root.ts';
import { createQueueContext, loadQueue, type QueueContext } from '../queue/context.ts';
import { DISPATCHER_LEASE_DIRECTORY, getLeaseHolderPid } from '../system/lease.ts';
import { waitUntil } from '../system/polling.ts';
import { findLeaseHolder } from '../tmux/ownership.ts';
import { listRootPanes } from '../tmux/panes.ts';
import { openPane, runInPane } from '../tmux/session.ts';
import { findDrift, hashDispatcherSettings } from './drift.ts';
import { getCallerEnvironment, getPaneEnvironment } from './program.ts';
import { stopProgram } from './stop.ts';
import { getWatchdogCommand } from './watchdog.ts';

const DISPATCHER_STARTUP_TIMEOUT_MS = 5000;

/**
 * Runs `dispatch` under the watchdog in a window of its own, unless a dispatcher runs. One in that window that is out
 * of date is restarted, and the cause is returned.
 */
export async function startDispatcher(queue: QueueContext): Promise<string | undefined> {
  const { root, team } = queue;
  const pane = (await listRootPanes(root)).find(({ metadata }) => !metadata?.agent);
  const drift = pane?.exitStatus ? undefined : findDrift(queue, pane);
  if (!drift && findLeaseHolder(root)) return undefined;
  if (pane && !pane.exitStatus) await stopProgram(pane);
  const metadata = { root, settings: hashDispatcherSettings(team), since: Date.now() };
  // Compressed, since Linux limits one variable to 128 KiB and `count` repeats each entry.
  const env = { ...getPaneEnvironment(root), TMUXQ_TEAM: deflateSync(JSON.stringify(team)).toString('base64') };
  const paneId = pane?.id ?? (await openPane(metadata, getCallerEnvironment()));
  await runInPane(paneId, metadata, { command: getWatchdogCommand(), cwd: getProjectDirectory(root), env });
  await waitUntil(() => getLeaseHolderPid(root, DISPATCHER_LEASE_DIRECTORY), {
    timeoutMs: DISPATCHER_STARTUP_TIMEOUT_MS,
  });
  return drift?.cause;
}

/**
 * Under the watchdog, the team is the one that `up` read, so a restart runs no command that an agent has since
 * written into the team file. The dispatcher's first pass reads the file's other settings again.
 */
export function loadDispatcherQueue(givenRoot?: string): QueueContext {
  const encodedTeam = process.env.TMUXQ_TEAM;
  if (!encodedTeam) return loadQueue(givenRoot);
  delete process.env.TMUXQ_TEAM;
  const team = JSON.parse(inflateSync(Buffer.from(encodedTeam, 'base64')).toString());
  return createQueueContext(findRoot(givenRoot), team);
}
