/* The user's commands for one running agent: peek, send, interrupt, pause and resume. */

import { setTimeout as sleep } from 'node:timers/promises';
import { ESCAPE } from '../adapters/adapter.ts';
import { parseAddress } from '../config/names.ts';
import type { QueueContext } from '../queue/context.ts';
import { type ErrorCode, TmuxqError } from '../system/errors.ts';
import { waitUntil } from '../system/polling.ts';
import { killProcessGroup } from '../system/processes.ts';
import { readPaneText } from '../tmux/panes.ts';
import { pasteIntoPane } from '../tmux/paste.ts';
import { createInputToken } from './input-token.ts';
import { type Agent, createUnknownAgentError, findAgent, inspectTeam, refreshAgent } from './inspect.ts';
import { pollPane } from './poll-pane.ts';
import { setAgentPaused } from './records.ts';
import { submitText } from './submit.ts';
import { isTurnInProgress } from './turn.ts';
import { readTurn, recordTurnEvent } from './turn-store.ts';

const MAX_ATTEMPT_COUNT = 20;
/** Two escapes in a row would be read as one key. */
const KEY_INTERVAL_MS = 150;
const INTERRUPT_HOOK_TIMEOUT_MS = 3000;

export async function readAgentScreen(queue: QueueContext, name: string): Promise<string> {
  const agent = await findAgent(queue, name);
  if (!agent.pane) throw createStateError('wrong-state', agent, 'has no pane');
  return readPaneText(agent.pane, agent.pane.exitStatus ? 20 : 0);
}

/** Submits text to an agent, idle or in a turn. Throws unless it was seen to leave the box. */
export async function sendToAgent(queue: QueueContext, name: string, text: string): Promise<void> {
  if (!text.trim())
    throw new TmuxqError('usage', 'nothing to send', `give the text, as in: tmuxq send ${name} "use the new API"`);
  let agent = await findAgent(queue, name);
  // The cursor of a busy TUI moves while it draws, so a refused paste is retried with a new capture.
  for (
    let attemptCount = 0;
    attemptCount < MAX_ATTEMPT_COUNT;
    attemptCount++, agent = await refreshAgent(queue, agent)
  ) {
    const { adapter, capture, screenState, pane } = agent;
    if (
      !adapter ||
      !capture ||
      !hasLivePane(agent) ||
      pane?.isInputBlocked ||
      screenState?.state === 'dialog' ||
      screenState?.inputText
    )
      break;
    if (screenState?.inputText === undefined) continue;
    const outcome = await submitText(adapter, capture, text, {
      inputToken: createInputToken(Date.now()),
      waitsForEcho: true,
    });
    if (outcome === 'submitted') return;
    if (outcome === 'unconfirmed')
      throw new TmuxqError('not-delivered', `the text was typed but not submitted`, `see: tmuxq peek ${agent.name}`);
  }
  throw createStateError('not-delivered', agent, 'shows no empty input box, so nothing was typed');
}

/** Stops the turn in progress. Returns false if there is none, since an idle CLI gives the same key another meaning. */
export async function interruptAgent(queue: QueueContext, name: string): Promise<boolean> {
  let agent = await findAgent(queue, name);
  if (agent.hasWorker) {
    // The `work` loop reads this and ends its command.
    if (agent.state === 'running') recordTurnEvent(queue.root, agent.name, { type: 'interrupt' });
    return agent.state === 'running';
  }
  for (
    let attemptCount = 0;
    attemptCount < MAX_ATTEMPT_COUNT;
    attemptCount++, agent = await refreshAgent(queue, agent)
  ) {
    if (agent.state === 'waiting' || agent.pane?.isInputBlocked)
      throw createStateError('not-delivered', agent, 'was not interrupted');
    if (!hasLivePane(agent) || (agent.state !== 'running' && agent.screenState?.state !== 'working')) return false;
    const { turn, adapter } = agent;
    const expectsHook = turn.hasHooks && !adapter?.hooks?.mayOmitStopHook;
    const isWorking = agent.screenState?.state === 'working' || (expectsHook && isTurnInProgress(turn));
    if (isWorking && (await pressInterrupt(agent))) {
      if (expectsHook) await waitForTurnEnd(queue, agent.name);
      recordTurnEvent(queue.root, agent.name, { type: 'interrupt' });
      return true;
    }
    await sleep(KEY_INTERVAL_MS);
  }
  throw createStateError('not-delivered', agent, 'could not be interrupted');
}

/** The CLI's hook reports the interrupt with a delay, and must not overwrite what is recorded next. */
async function waitForTurnEnd({ root }: QueueContext, name: string): Promise<void> {
  await waitUntil(() => !isTurnInProgress(readTurn(root, name)), { timeoutMs: INTERRUPT_HOOK_TIMEOUT_MS });
}

async function pressInterrupt({ adapter, capture }: Agent): Promise<boolean> {
  if (!adapter || !capture) return false;
  const { pane } = capture;
  if (adapter.readScreen(capture.screen).isVimInsertMode) {
    // The turn may end meanwhile, so the caller inspects the pane again before the interrupt key.
    if (await pasteIntoPane(pane, pane.inputToken, { key: ESCAPE })) {
      await pollPane(pane, ({ screen }) => !adapter.readScreen(screen).isVimInsertMode);
      await sleep(adapter.doubleEscapeIntervalMs ?? KEY_INTERVAL_MS);
    }
    return false;
  }
  for (const [index, key] of adapter.interruptKeys.entries()) {
    if (index > 0) await sleep(KEY_INTERVAL_MS);
    if (!(await pasteIntoPane(pane, pane.inputToken, { key }))) return false;
  }
  if (await pollPane(pane, ({ screen }) => adapter.readScreen(screen).state !== 'working')) return true;
  throw new TmuxqError(
    'not-delivered',
    `${pane.metadata?.agent} got its interrupt key but has not stopped`,
    `see: tmuxq peek ${pane.metadata?.agent}`,
  );
}

/** Stops the turn of an agent whose task was taken away, and leaves it free for the next. */
export async function releaseAgent(queue: QueueContext, name: string): Promise<void> {
  const agent = (await inspectTeam(queue)).find((each) => each.name === name);
  // An agent that holds another task has already left the old one.
  if (!agent || agent.heldTasks.length > 0) return;
  // With hooks, the continuation is blocked when it starts.
  if (agent.screenState?.isContinuationScheduled && !agent.turn.hasHooks) {
    if (await pressInterrupt(agent)) return;
    throw createStateError(
      'not-delivered',
      agent,
      'will continue the task when its usage limit resets; press Esc in its pane',
    );
  }
  if (agent.hasWorker || (await interruptAgent(queue, name))) recordTurnEvent(queue.root, name, { type: 'release' });
}

/** Returns the agent named `address`, else the agents with that role. Without `address`, returns every agent. */
export async function selectAgents(queue: QueueContext, address?: string): Promise<Agent[]> {
  const agents = await inspectTeam(queue);
  if (address === undefined) return agents;
  const parsed = parseAddress(address);
  const matching = agents.filter(({ routing }) => routing.addresses.includes(parsed));
  if (matching.length === 0) throw createUnknownAgentError(parsed, agents);
  const named = matching.find(({ name }) => name === parsed);
  return named ? [named] : matching;
}

export async function pauseAgent(queue: QueueContext, name: string): Promise<void> {
  setAgentPaused(queue.root, (await findAgent(queue, name)).name, true);
}

export async function resumeAgent(queue: QueueContext, name: string): Promise<void> {
  await resumeInspectedAgent(queue, await findAgent(queue, name));
}

/** Makes an agent available after a pause, an interrupt, Ctrl-Z, a limit or a user's turn. */
export async function resumeInspectedAgent(queue: QueueContext, inspected: Agent): Promise<void> {
  const agent = inspected.isSuspended ? await continueSuspendedAgent(queue, inspected) : inspected;
  setAgentPaused(queue.root, agent.name, false);
  const isInTurn = agent.screenState?.state === 'working' || agent.screenState?.state === 'dialog';
  recordTurnEvent(queue.root, agent.name, { type: 'resume', isInTurn });
}

/** Sends SIGCONT, and returns the agent once its screen is recognised again. */
async function continueSuspendedAgent(queue: QueueContext, agent: Agent): Promise<Agent> {
  const { capture, adapter } = agent;
  if (!capture || !adapter || agent.hasLeftPane) throw createStateError('wrong-state', agent, 'was not resumed');
  killProcessGroup(capture.pane.pid, 'SIGCONT');
  if (await pollPane(capture.pane, ({ screen }) => !['unknown', 'starting'].includes(adapter.readScreen(screen).state)))
    return refreshAgent(queue, agent);
  throw new TmuxqError(
    'not-delivered',
    `${agent.name} got SIGCONT but shows no known screen`,
    `see: tmuxq peek ${agent.name}`,
  );
}

function hasLivePane({ pane, hasLeftPane }: Agent): boolean {
  return pane !== undefined && !pane.exitStatus && !hasLeftPane;
}

function createStateError(code: ErrorCode, { name, state, detail }: Agent, problem: string): TmuxqError {
  return new TmuxqError(code, `${name} ${problem}: it is ${state}${detail ? ` (${detail})` : ''}`);
}
