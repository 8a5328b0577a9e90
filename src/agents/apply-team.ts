/* Stopping agents that are out of date, without interrupting a turn. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { QueueContext } from '../queue/context.ts';
import { listTaskIds } from '../queue/find.ts';
import { getActiveLocation } from '../task/location.ts';
import { findDrift } from './drift.ts';
import { type Agent, inspectTeam, refreshAgent } from './inspect.ts';
import { setAgentPaused } from './records.ts';
import { deriveAgentState } from './state.ts';
import { stopAgents } from './stop.ts';

/** The time for a claim or a nudge that began just before a pause to show in the agent's directory or pane. */
const PAUSE_PROPAGATION_DELAY_MS = 250;

function isHoldingTask({ root }: QueueContext, { name }: Agent): boolean {
  return listTaskIds(root, getActiveLocation(name)).length > 0;
}

/** Whether stopping `agent` would lose no turn, command, draft, dialog or background work. */
function isIdle(queue: QueueContext, agent: Agent): boolean {
  const { adapter, turn } = agent;
  const { state } = deriveAgentState({ ...agent, movedFrom: undefined, isPaused: false });
  if (!adapter) return state === 'interrupted' || !isHoldingTask(queue, agent);
  return ['ready', 'limited', 'interrupted'].includes(state) && !turn.hasBackgroundWork;
}

/**
 * Pauses `agent` if it is idle, so that it stays idle. Returns the function that restores its earlier pause state,
 * or undefined if it is busy.
 */
export async function pauseIfIdle(queue: QueueContext, agent: Agent): Promise<(() => void) | undefined> {
  if (!isIdle(queue, agent)) return undefined;
  const wasPaused = agent.isPaused;
  if (!wasPaused) setAgentPaused(queue.root, agent.name, true);
  const unpause = (): void => void (wasPaused || setAgentPaused(queue.root, agent.name, false));
  await sleep(PAUSE_PROPAGATION_DELAY_MS);
  return isIdle(queue, await refreshAgent(queue, agent)) ? unpause : void unpause();
}

/** Stops each agent that the team file no longer names. A busy one is paused, so that it takes no further task. */
export async function stopRemovedAgents(
  queue: QueueContext,
): Promise<{ agent: string; outcome: string; detail: string }[]> {
  const results = [];
  for (const agent of await inspectTeam(queue)) {
    const { name, pane } = agent;
    const drift = findDrift(queue, pane);
    if (!drift?.isRemoved) continue;
    setAgentPaused(queue.root, name, true);
    await sleep(PAUSE_PROPAGATION_DELAY_MS);
    if (pane?.exitStatus || (isIdle(queue, await refreshAgent(queue, agent)) && !isHoldingTask(queue, agent))) {
      await stopAgents(queue, [name]);
      results.push({ agent: name, outcome: 'stopped', detail: drift.cause });
    } else {
      const detail = `${drift.cause}, but it is busy, so it is paused; when it is idle, run: tmuxq up`;
      results.push({ agent: name, outcome: 'running', detail });
    }
  }
  return results;
}
