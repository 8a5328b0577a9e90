import { parseAddress } from '../config/names.ts';
import { findAgentSpec, type QueueContext } from '../queue/context.ts';
import { waitUntil } from '../system/polling.ts';
import { isProcessAlive, killProcessGroup } from '../system/processes.ts';
import { findBoardPane } from '../tmux/board-window.ts';
import type { Pane } from '../tmux/pane.ts';
import { createClearMetadataCommands } from '../tmux/pane-metadata.ts';
import { listRootPanes } from '../tmux/panes.ts';
import { runTmux } from '../tmux/run.ts';
import { closePanes, terminatePaneProgram } from '../tmux/session.ts';
import { createUnknownAgentError, inspectTeam } from './inspect.ts';
import { setAgentPaused, writeAgentRecord } from './records.ts';

/** How long a CLI gets to save its conversation after SIGHUP. */
const EXIT_TIMEOUT_MS = 3000;

/** Stops agents, or with no names the whole team, its dispatcher and its board. An adopted pane is only released. */
export async function stopAgents(queue: QueueContext, names: string[]): Promise<{ agent: string; outcome: string }[]> {
  const agents = await inspectTeam(queue);
  const addresses = names.map(parseAddress);
  const unknown = addresses.find((name) => !agents.some(({ routing }) => routing.addresses.includes(name)));
  if (unknown) throw createUnknownAgentError(unknown, agents);
  const selected = agents.filter(
    ({ routing }) => names.length === 0 || routing.addresses.some((name) => addresses.includes(name)),
  );
  const reachable = selected.filter((agent) => agent.pane || !(agent.isOnOtherServer || agent.hasWorker));
  // Recorded first, so that the dispatcher reports no crash.
  for (const { name, record } of reachable) {
    writeAgentRecord(queue.root, name, { ...record, lifecycle: 'stopped', isRemoved: !findAgentSpec(queue, name) });
  }
  const panes = (await listRootPanes(queue.root)).filter(({ metadata }) =>
    metadata?.agent ? reachable.some(({ name }) => name === metadata.agent) : names.length === 0,
  );
  const adoptedPanes = panes.filter(({ metadata }) => metadata?.adopted);
  const managedPanes = panes.filter(({ metadata }) => !metadata?.adopted);
  if (adoptedPanes.length > 0) await runTmux(...adoptedPanes.flatMap(({ id }) => createClearMetadataCommands(id)));
  const boardPane = names.length === 0 && (await findBoardPane(queue.root));
  await closePanes([...(boardPane ? [boardPane] : []), ...managedPanes]);
  await waitForExit(managedPanes);
  for (const { name } of reachable) if (!findAgentSpec(queue, name)) setAgentPaused(queue.root, name, false);
  return selected.map((agent) => {
    const stopped = agent.pane && !agent.pane.exitStatus ? 'stopped' : 'stopped (it was not running)';
    const outcome = agent.pane?.metadata?.adopted ? 'released; its pane stays' : stopped;
    return {
      agent: agent.name,
      outcome: reachable.includes(agent) ? outcome : 'left running: it has no pane on this tmux server',
    };
  });
}

/** Ends the program in `pane`, and keeps the pane for the next. */
export async function stopProgram(pane: Pane): Promise<void> {
  await terminatePaneProgram(pane);
  await waitForExit([pane]);
}

/** Waits for the programs of `panes` to end after SIGHUP, and kills those that outlast `EXIT_TIMEOUT_MS`. */
async function waitForExit(panes: Pane[]): Promise<void> {
  const pids = panes.flatMap(({ exitStatus, pid }) => (exitStatus ? [] : pid));
  await waitUntil(() => !pids.some(isProcessAlive), { timeoutMs: EXIT_TIMEOUT_MS });
  for (const pid of pids.filter(isProcessAlive)) killProcessGroup(pid, 'SIGKILL');
}
