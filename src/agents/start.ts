/* `up`: decides for each agent whether to start it, restart it or leave it running. */

import { getAdapter } from '../adapters/index.ts';
import type { AgentSpec } from '../config/team.ts';
import { findAgentSpec, type QueueContext } from '../queue/context.ts';
import { getErrorMessage, TmuxqError } from '../system/errors.ts';
import { fitWindow } from '../tmux/layout.ts';
import { isPaneTooSmall, type Pane } from '../tmux/pane.ts';
import { openPane, renameSession } from '../tmux/session.ts';
import { pauseIfIdle } from './apply-team.ts';
import { findDrift } from './drift.ts';
import { type Agent, inspectTeam } from './inspect.ts';
import { createPaneMetadata, describeLaunch, launchAgent, type Started } from './launch.ts';
import { createAgentProgram, getCallerEnvironment } from './program.ts';
import { stopProgram } from './stop.ts';

/** Lists the adopted and added agents whose pane is gone. Only the user can restart them. */
export async function listLostAgents(queue: QueueContext): Promise<Started[]> {
  return (await inspectTeam(queue))
    .filter(({ name, state, pane }) => state === 'crashed' && !pane && !findAgentSpec(queue, name))
    .map(({ name, restartHint }) => ({
      agent: name,
      outcome: 'needs you',
      detail: `tmuxq.yaml does not name it; ${restartHint}, or: tmuxq down ${name}`,
    }));
}

/** Starts each agent that is not running, restarts each idle one that is out of date, and waits for the outcomes. */
export async function startAgents(queue: QueueContext, specs: AgentSpec[]): Promise<Started[]> {
  for (const spec of specs) getAdapter(spec);
  const agents = await inspectTeam(queue);
  for (const { pane, movedFrom } of agents) {
    if (movedFrom) await renameSession(movedFrom, queue.root);
    if (pane && isPaneTooSmall(pane)) await fitWindow(pane.window);
  }
  const starts: (() => Promise<Started>)[] = [];
  // Panes first, so that each CLI starts at its final size.
  for (const spec of specs) {
    const agent = agents.find(({ name }) => name === spec.name);
    const toFailure = (error: unknown): Started => ({
      agent: spec.name,
      outcome: 'failed',
      detail: getErrorMessage(error),
    });
    const start = await prepareStart(queue, spec, agent).catch((error: unknown) => () => Promise.reject(error));
    starts.push(() => start().catch(toFailure));
  }
  return Promise.all(starts.map((start) => start()));
}

/** Opens the pane if one is needed, and returns the function that starts the agent. */
async function prepareStart(queue: QueueContext, spec: AgentSpec, agent?: Agent): Promise<() => Promise<Started>> {
  if (agent?.isOnOtherServer) throw new TmuxqError('launch-failed', agent.detail ?? '');
  if (agent && agent.state !== 'crashed' && agent.state !== 'stopped') {
    const { pane } = agent;
    const cause = findDrift(queue, pane)?.cause;
    return () =>
      pane && cause ? restartIfIdle(queue, spec, { ...agent, pane }, cause) : describeLaunch(agent, 'running');
  }
  createAgentProgram(queue.root, spec);
  const managedPaneId = agent?.pane?.metadata?.adopted ? undefined : agent?.pane?.id;
  const paneId = managedPaneId ?? (await openPane(createPaneMetadata(queue, spec), getCallerEnvironment()));
  return () => launchAgent(queue, spec, paneId);
}

async function restartIfIdle(
  queue: QueueContext,
  spec: AgentSpec,
  agent: Agent & { pane: Pane },
  cause: string,
): Promise<Started> {
  const { name, pane } = agent;
  // Throws for settings that cannot start, while the old program still runs.
  createAgentProgram(queue.root, spec);
  const unpause = await pauseIfIdle(queue, agent);
  if (!unpause) {
    const detail = `${cause}, but it is busy; when it is idle, run: tmuxq up, or now: tmuxq down ${name} && tmuxq up ${name}`;
    return { agent: name, outcome: 'running', detail };
  }
  try {
    await stopProgram(pane);
    const started = await launchAgent(queue, spec, pane.id, unpause);
    return { ...started, detail: [`restarted: ${cause}`, started.detail].filter(Boolean).join('; ') };
  } catch (error) {
    unpause();
    throw error;
  }
}
