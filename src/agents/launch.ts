/* Runs one agent's program in a pane, with its last conversation if possible, and waits until it has started. */

import { EXECUTABLE_PATH } from '../config/install.ts';
import type { AgentSpec } from '../config/team.ts';
import { getAgentRouting, type QueueContext } from '../queue/context.ts';
import { waitUntil } from '../system/polling.ts';
import { findCopySource } from '../tmux/ownership.ts';
import { formatExitStatus, lacksExitCode } from '../tmux/pane.ts';
import type { PaneMetadata } from '../tmux/pane-metadata.ts';
import { capturePanes, readPaneText, reapDeadPanes } from '../tmux/panes.ts';
import { runInPane } from '../tmux/session.ts';
import { hashAgentSettings } from './drift.ts';
import { type Agent, inspectAgent } from './inspect.ts';
import { createAgentProgram } from './program.ts';
import { type AgentRecord, readAgentRecord, writeAgentRecord } from './records.ts';
import { createServerRecord } from './server-record.ts';
import { INPUT_BOX_DEBOUNCE_MS } from './state.ts';
import { readActivity, recordTurnEvent } from './turn-store.ts';

const LAUNCH_TIMEOUT_MS = 60_000;
/** For an agent with `ready`, whose pattern may never match. */
const PROMPT_TIMEOUT_MS = 15_000;
/** A CLI may draw its input box and only then find that the conversation is gone. */
const RESUME_CONFIRMATION_MS = 1500;
/** The id goes on a command line, and comes from a file that agents can write. */
const CONVERSATION_ID_PATTERN = /^\w[\w-]{0,127}$/;

export interface Started {
  agent: string;
  outcome: 'running' | 'resumed' | 'fresh' | 'needs you' | 'failed';
  detail?: string;
}

/** Calls `onSpawn` each time that the program has replaced what ran in the pane. */
export async function launchAgent(
  queue: QueueContext,
  spec: AgentSpec,
  paneId: string,
  onSpawn?: () => void,
): Promise<Started> {
  const { root } = queue;
  const { turn, delivery } = readActivity(root, spec.name);
  const isSameCli = readAgentRecord(root, spec.name).cli === spec.cli;
  const hasHistory = turn.hasHistory || delivery.taskId !== undefined;
  // The conversation in a copied record belongs to the original's agent.
  const isCopy = findCopySource(root, spec.name) !== undefined;
  const shouldResume = hasHistory && !isCopy && spec.cli !== undefined && spec.restore !== 'fresh';
  const canResume = shouldResume && isSameCli && CONVERSATION_ID_PATTERN.test(turn.conversationId ?? '');
  const conversationId = canResume ? turn.conversationId : undefined;
  const spawnProgram = async (resumeId?: string): Promise<Agent> => {
    const program = createAgentProgram(root, spec, resumeId, queue.team.supervisor);
    const isResume = resumeId !== undefined;
    recordTurnEvent(root, spec.name, { type: 'launch', conversationId: resumeId ?? program.conversation, isResume });
    await runInPane(paneId, createPaneMetadata(queue, spec), program);
    onSpawn?.();
    return waitForStartup(queue, spec, paneId, isResume);
  };
  const resumed = conversationId ? await spawnProgram(conversationId) : undefined;
  if (resumed && !resumed.pane?.exitStatus) {
    writeAgentRecord(root, spec.name, { ...resumed.record, isResuming: false });
    return describeLaunch(resumed, 'resumed');
  }
  const fresh = await spawnProgram();
  // The program cannot start at all, so the conversation may still be valid.
  if (fresh.pane?.exitStatus && conversationId)
    recordTurnEvent(root, spec.name, { type: 'restore-conversation', conversationId });
  const note = conversationId
    ? `conversation ${conversationId} could not be resumed, and is lost`
    : 'its last conversation is lost: no id to resume by';
  return describeLaunch(fresh, 'fresh', shouldResume ? note : undefined);
}

/** Returns the agent once its screen is recognised or its program has exited, or as `unknown` after the timeout. */
async function waitForStartup(
  queue: QueueContext,
  spec: AgentSpec,
  paneId: string,
  isResuming: boolean,
): Promise<Agent> {
  const { name, cli, roles, ready } = spec;
  const record: AgentRecord = { lifecycle: 'started', cli, roles, startedAt: Date.now(), isResuming };
  let agent!: Agent;
  let recognisedAt: number | undefined;
  const hasStartedOrExited = async (): Promise<boolean> => {
    let [capture] = await capturePanes([paneId]);
    if (capture && lacksExitCode(capture.pane)) [capture] = await reapDeadPanes().then(() => capturePanes([paneId]));
    writeAgentRecord(queue.root, name, { ...record, server: capture && createServerRecord(queue.root, capture.pane) });
    agent = await inspectAgent(queue, getAgentRouting(queue, name), [], capture);
    if (!capture || capture.pane.exitStatus) return true;
    const state = agent.screenState?.state ?? (agent.hasWorker ? 'idle' : 'starting');
    // A TUI without an adapter reads as working until its prompt first shows, unless it has been nudged by then.
    const isBeforePrompt = ready !== undefined && state === 'working' && !capture.pane.inputToken;
    recognisedAt =
      state === 'starting' || state === 'unknown' || isBeforePrompt ? undefined : (recognisedAt ?? Date.now());
    const debounceMs = isResuming ? RESUME_CONFIRMATION_MS : cli && state === 'idle' ? INPUT_BOX_DEBOUNCE_MS : 0;
    return recognisedAt !== undefined && Date.now() - recognisedAt >= debounceMs;
  };
  const isSettled = await waitUntil(hasStartedOrExited, {
    timeoutMs: ready === undefined ? LAUNCH_TIMEOUT_MS : PROMPT_TIMEOUT_MS,
    intervalMs: (elapsedMs) => Math.min(200, 20 + elapsedMs / 10),
  });
  return isSettled ? agent : { ...agent, state: 'unknown' };
}

export function createPaneMetadata(queue: QueueContext, spec: AgentSpec): PaneMetadata {
  const { name, cli, ready, busy, fresh } = spec;
  const added = queue.team.agents.includes(spec) ? undefined : spec;
  return {
    root: queue.root,
    agent: name,
    cli,
    ready,
    busy,
    fresh,
    spec: added,
    tools: [process.execPath, EXECUTABLE_PATH],
    settings: hashAgentSettings(spec, queue.team),
    since: Date.now(),
  };
}

/** Returns `outcome`, unless `agent` has exited or needs the user. The detail is then the end of its screen. */
export async function describeLaunch(agent: Agent, outcome: Started['outcome'], note?: string): Promise<Started> {
  const { name, pane, state } = agent;
  const needsUser = agent.screenState?.state === 'dialog' || state === 'unknown';
  if (agent.movedFrom || (agent.isSuspended && state === 'interrupted'))
    return { agent: name, outcome: 'needs you', detail: agent.detail };
  if (pane && !pane.exitStatus && !needsUser) return { agent: name, outcome, detail: note };
  if (!pane)
    return agent.hasWorker
      ? { agent: name, outcome }
      : { agent: name, outcome: 'failed', detail: 'its pane was closed' };
  const lines = (await readPaneText(pane, pane.exitStatus ? 50 : 0))
    .split('\n')
    .map((line) => line.replace(/[─-╿]/g, '').trim());
  const text = lines
    .filter((line) => line && !line.startsWith('Pane is dead'))
    .slice(-8)
    .join(' / ');
  if (pane.exitStatus)
    return {
      agent: name,
      outcome: 'failed',
      detail: `it ended with ${formatExitStatus(pane.exitStatus)}${text && `: ${text}`}`,
    };
  return { agent: name, outcome: 'needs you', detail: [note, text].filter(Boolean).join('; ') };
}
