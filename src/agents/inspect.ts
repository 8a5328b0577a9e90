import { ADAPTERS, getAdapter } from '../adapters/index.ts';
import { parseAddress } from '../config/names.ts';
import { findAgentSpec, getAgentRouting, type QueueContext } from '../queue/context.ts';
import type { AgentRouting } from '../queue/routing.ts';
import type { QueueSnapshot } from '../queue/scan.ts';
import { includeNone } from '../queue/scopes.ts';
import { listHeldTasks } from '../queue/select.ts';
import { TmuxqError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import { isProcessAlive } from '../system/processes.ts';
import type { Task } from '../task/task.ts';
import { isInCanonicalMode, isInForeground, isStopped } from '../tmux/foreground.ts';
import { belongsToRoot, findCopySource, findLeaseHolder } from '../tmux/ownership.ts';
import { lacksExitCode, type Pane } from '../tmux/pane.ts';
import { capturePanes, listRootPanes, type PaneCapture, reapDeadPanes } from '../tmux/panes.ts';
import type { Screen } from '../tmux/screen.ts';
import { inputBoxEquals } from './input-text.ts';
import { formatNudge, getNudgeOptions, NUDGE_KINDS } from './nudge.ts';
import { scanWithWorktreeBlockers } from './previous-holder.ts';
import { readQuotaReset } from './quota.ts';
import { type AgentRecord, isAgentPaused, readAgentRecord } from './records.ts';
import { isScreenChanging } from './screen-changes.ts';
import { findOtherHost, isOnOtherServer } from './server-record.ts';
import { type AgentObservation, type DerivedAgentState, deriveAgentState, holdsDeliveredTask } from './state.ts';
import { readActivity } from './turn-store.ts';

/** One agent, as its pane, its records and its directory show it. */
export interface Agent extends AgentObservation, DerivedAgentState {
  routing: AgentRouting;
  capture?: PaneCapture;
  /** Its input box holds the nudge for its first task, and nothing else. */
  hasUnsubmittedNudge: boolean;
}

/** Captures by pane id, so that a pane without new output is not captured again. */
export type PaneCaptureCache = Map<string, PaneCapture & { capturedAt: number }>;

const PANE_CAPTURE_TTL_MS = 15_000;

/** By screen, so that the terminal of an unchanged pane is not queried again. */
const canonicalModeCache = new WeakMap<Screen, Promise<boolean>>();

/** Lists the panes of the agents and the dispatcher, each dead one with its exit status. */
export async function listTeamPanes({ root }: QueueContext): Promise<Pane[]> {
  const panes = await listRootPanes(root);
  const isUnreaped = (pane: Pane): unknown =>
    lacksExitCode(pane) && lstatIfExists(`/proc/${pane.pid}`) && !isProcessAlive(pane.pid);
  return panes.some(isUnreaped) ? reapDeadPanes().then(() => listRootPanes(root)) : panes;
}

export async function captureAgentPanes(
  teamPanes: Pane[],
  cache: PaneCaptureCache = new Map(),
): Promise<PaneCaptureCache> {
  const panes = teamPanes.filter((pane) => pane.metadata?.agent);
  const now = Date.now();
  const captures: PaneCaptureCache = new Map();
  for (const pane of panes) {
    const cached = cache.get(pane.id);
    // Activity is counted in whole seconds.
    const isUnchanged =
      cached &&
      (pane.lastOutputEpochSeconds + 1) * 1000 < cached.capturedAt &&
      now - cached.capturedAt < PANE_CAPTURE_TTL_MS;
    if (isUnchanged && cached.pane.pid === pane.pid && cached.pane.cursorY === pane.cursorY)
      captures.set(pane.id, { ...cached, pane });
  }
  const stalePaneIds = panes.filter(({ id }) => !captures.has(id)).map(({ id }) => id);
  for (const capture of await capturePanes(stalePaneIds))
    captures.set(capture.pane.id, { ...capture, capturedAt: now });
  return captures;
}

/** Inspects each agent in the team file, the records or the panes. Records are read last, so they are never older. */
export function inspectAgents(
  queue: QueueContext,
  snapshot: QueueSnapshot,
  captures: PaneCaptureCache,
): Promise<Agent[]> {
  const capturesByAgent = new Map<string, PaneCapture>();
  for (const capture of captures.values()) {
    const name = capture.pane.metadata?.agent ?? '';
    if (!capturesByAgent.has(name) || !capture.pane.exitStatus) capturesByAgent.set(name, capture);
  }
  const unregistered = [...capturesByAgent.keys()].filter(
    (name) => !snapshot.agents.some((agent) => agent.name === name),
  );
  const routings = [...snapshot.agents, ...unregistered.map((name) => getAgentRouting(queue, name))];
  return Promise.all(
    routings.map((routing) =>
      inspectAgent(queue, routing, listHeldTasks(snapshot, routing.name), capturesByAgent.get(routing.name)),
    ),
  );
}

export async function inspectAgent(
  queue: QueueContext,
  routing: AgentRouting,
  heldTasks: Task[],
  paneCapture?: PaneCapture,
): Promise<Agent> {
  const { name } = routing;
  const capture =
    paneCapture?.pane.metadata?.agent === name && belongsToRoot(paneCapture.pane.metadata, queue.root)
      ? paneCapture
      : undefined;
  const metadata = capture?.pane.metadata;
  const adapter = metadata && getAdapter(metadata);
  const record = readAgentRecord(queue.root, name);
  const activity = readActivity(queue.root, name);
  const isPaused = isAgentPaused(queue.root, name);
  const isCopy = !capture && findCopySource(queue.root, name) !== undefined;
  const observation: AgentObservation = {
    name,
    now: Date.now(),
    record,
    ...activity,
    isPaused,
    heldTasks,
    adapter,
    pane: capture?.pane,
    screenState: capture && adapter?.readScreen(capture.screen),
    hasLeftPane: metadata?.adopted && !(await isInForeground(metadata.adopted.pid)),
    hasWorker: !adapter && findLeaseHolder(queue.root, name) !== undefined,
    isCopy,
    movedFrom: metadata?.root === queue.root ? undefined : metadata?.root,
    isOnOtherServer: !capture && !isCopy && isOnOtherServer(queue.root, record),
    otherHost: findOtherHost(queue.root, record),
    restartHint: getRestartHint(queue, name, record, capture?.pane),
  };
  observation.isSuspended = capture && (await isSuspended(observation, capture));
  observation.quotaResetsAt = readQuotaReset(observation);
  if (capture && adapter?.isPromptOnly)
    observation.isScreenChanging = await isScreenChanging(
      capture,
      observation.screenState?.state === 'idle' && holdsDeliveredTask(observation),
    );
  const derived = deriveAgentState(observation);
  const hasUnsubmittedNudge = derived.state === 'typing' && !!capture && isNudgeInInputBox(queue, observation, capture);
  return { ...observation, ...derived, routing, capture, hasUnsubmittedNudge };
}

function isNudgeInInputBox(queue: QueueContext, observation: AgentObservation, capture: PaneCapture): boolean {
  const { adapter, heldTasks } = observation;
  const [task] = heldTasks;
  if (!task || !adapter || !capture.pane.inputToken || capture.pane.isInputBlocked) return false;
  // These two options may have had either value when the nudge was typed.
  const variants = [true, false].flatMap((needsRescan) =>
    [true, false].map((isOnPath) => ({ ...getNudgeOptions(observation), needsRescan, isOnPath })),
  );
  return NUDGE_KINDS.some((kind) =>
    variants.some((options) => inputBoxEquals(adapter, capture, formatNudge(queue, kind, task, options))),
  );
}

/**
 * A pane's own program has no shell above it and is never stopped. On Ctrl-Z a CLI restores the terminal's
 * canonical mode and waits for SIGCONT. That mode also holds at start-up, before the first hook or typed line.
 */
async function isSuspended(
  { hasLeftPane, screenState, turn }: AgentObservation,
  { pane, screen }: PaneCapture,
): Promise<boolean> {
  if (pane.metadata?.adopted) return hasLeftPane === true && isStopped(pane.metadata.adopted.pid);
  if (pane.exitStatus || screenState?.state !== 'unknown' || !(turn.hasHooks || pane.inputToken)) return false;
  return canonicalModeCache.getOrInsertComputed(screen, () => isInCanonicalMode(pane.tty));
}

/** `up` alone knows only the team file's agents, and those whose pane metadata holds their spec. */
function getRestartHint(queue: QueueContext, name: string, record: AgentRecord, pane?: Pane): string {
  if (findAgentSpec(queue, name) || pane?.metadata?.spec) return `tmuxq up ${name}`;
  const cli = ADAPTERS.find((adapter) => adapter.name === record.cli)?.name;
  if (cli && !pane) return `tmuxq up ${name} --cli ${cli}`;
  if (!record.server) return `tmuxq work --agent ${name} -- COMMAND`;
  const adoptLine = `tmuxq adopt ${pane?.id ?? 'PANE'} ${name} ${cli ? `--cli ${cli}` : '--ready REGEX'}`;
  return !pane || pane.metadata?.root === queue.root ? `start it, then: ${adoptLine}` : adoptLine;
}

/** Inspects `agent` again, with a new capture of its pane. */
export async function refreshAgent(queue: QueueContext, agent: Agent, heldTasks = agent.heldTasks): Promise<Agent> {
  const [capture] = await capturePanes(agent.pane ? [agent.pane.id] : []);
  return inspectAgent(queue, agent.routing, heldTasks, capture);
}

/** An agent's state depends only on the tasks that it holds, so the queued ones are not read. */
export async function inspectTeam(queue: QueueContext): Promise<Agent[]> {
  const captures = await captureAgentPanes(await listTeamPanes(queue));
  return inspectAgents(queue, scanWithWorktreeBlockers(queue, includeNone), captures);
}

export async function findAgent(queue: QueueContext, name: string): Promise<Agent> {
  const agents = await inspectTeam(queue);
  const agent = agents.find((each) => each.name === parseAddress(name));
  if (!agent) throw createUnknownAgentError(name, agents);
  return agent;
}

export function createUnknownAgentError(name: string, agents: { name: string }[]): TmuxqError {
  const names =
    agents.length > 0 ? `the agents are ${agents.map((each) => each.name).join(', ')}` : 'there are none yet';
  return new TmuxqError(
    'agent-not-found',
    `no agent "${name}" (${names})`,
    `add one with: tmuxq up ${name} --cli claude`,
  );
}
