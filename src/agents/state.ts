import type { Adapter, ScreenState } from '../adapters/adapter.ts';
import { getClaimKey, type Task } from '../task/task.ts';
import { describeSmallPane, formatExitStatus, isPaneTooSmall, type Pane } from '../tmux/pane.ts';
import { getLastInputTime, isLastInputCurrent } from './input-token.ts';
import type { AgentRecord } from './records.ts';
import { type AgentActivity, isAfterUserTurn, isTurnInProgress, USER_TURN_COOLDOWN_MS } from './turn.ts';

export type AgentState =
  | 'starting'
  | 'ready'
  | 'running'
  | 'waiting'
  | 'typing'
  | 'interrupted'
  | 'limited'
  | 'paused'
  | 'crashed'
  | 'stopped'
  | 'unknown';

/** How long the screen may take to change after a nudge. */
export const SCREEN_UPDATE_TIMEOUT_MS = 2500;
export const STARTUP_TIMEOUT_MS = 30_000;
/** An idle input box in a window with no output for this long means that the stop hook was lost. */
const STOP_HOOK_TIMEOUT_MS = 30_000;
/** How long a new CLI's input box must stay on screen to rule out a start-up dialog. */
export const INPUT_BOX_DEBOUNCE_MS = 1000;

/** The inputs of `deriveAgentState`: one agent at the time `now`. */
export interface AgentObservation extends AgentActivity {
  name: string;
  now: number;
  record: AgentRecord;
  isPaused: boolean;
  /** The tasks that it holds, oldest first. */
  heldTasks: Task[];
  pane?: Pane;
  /** Absent for a `work` loop, as `screenState` is. */
  adapter?: Adapter;
  screenState?: ScreenState;
  /** The adopted process no longer has the pane. */
  hasLeftPane?: boolean;
  /** A `work` loop runs under its name. */
  hasWorker?: boolean;
  /** Its pane is on a different tmux server. */
  isOnOtherServer?: boolean;
  /** The host of that server, if it is not this one. */
  otherHost?: string;
  /** Its records were copied from another root, so it has never run in this one. */
  isCopy?: boolean;
  /** The path that the root had when its pane was started, if that has changed. */
  movedFrom?: string;
  /** It was suspended, as by Ctrl-Z. */
  isSuspended?: boolean;
  /** When its exhausted quota resets, if its last turn ended at that limit and the CLI recorded the time. */
  quotaResetsAt?: number;
  /** Its screen is read by a prompt pattern, and has changed in the last seconds. */
  isScreenChanging?: boolean;
  /** The command with which the user restarts it. */
  restartHint: string;
}

export interface DerivedAgentState {
  state: AgentState;
  /** The cause of the state, and its remediation. */
  detail?: string;
}

export function deriveAgentState(observation: AgentObservation): DerivedAgentState {
  const { name, turn, pane, screenState, heldTasks } = observation;
  const exitedState = deriveExitedState(observation);
  if (exitedState) return exitedState;
  if (observation.movedFrom) {
    const cause = `it still runs for ${observation.movedFrom}, from where the root was moved`;
    return { state: 'unknown', detail: `${cause}; ${observation.restartHint}` };
  }
  if (observation.isPaused) return { state: 'paused', detail: `tmuxq resume ${name}` };
  if (!pane || !screenState) {
    if (turn.status === 'interrupted') return createInterruptedState(name);
    return { state: !observation.hasWorker ? 'starting' : heldTasks.length > 0 ? 'running' : 'ready' };
  }
  if (screenState.state === 'dialog') return { state: 'waiting', detail: `a dialog is open; tmuxq attach ${name}` };
  if (screenState.state === 'working') return { state: 'running' };
  if (pane.isInputBlocked) {
    const hint = `press q there (tmuxq attach ${name}), or: tmux select-pane -e -t ${pane.id}`;
    return { state: 'typing', detail: `its pane is in copy mode, or has input off; ${hint}` };
  }
  // A line that tmuxq typed is briefly visible in the input box.
  if (screenState.state === 'draft' && hasRecentInput(observation, pane)) return { state: 'running' };
  if (screenState.state === 'draft') {
    const detail = `there is a draft in its box; send or clear it: tmuxq attach ${name}`;
    return { state: 'typing', detail: explainSmallPane(pane) ?? detail };
  }
  if (screenState.state === 'idle') return deriveIdleState(observation, pane, screenState);
  if (
    observation.now - (pane.metadata?.since ?? 0) < STARTUP_TIMEOUT_MS &&
    !pane.metadata?.adopted &&
    turn.status === 'launched'
  )
    return { state: 'starting' };
  if (observation.isSuspended)
    return { state: 'interrupted', detail: `it is suspended, as by Ctrl-Z; tmuxq resume ${name}` };
  const hint = `close any menu (tmuxq attach ${name}); if it is idle, run: tmuxq adopt ${pane.id} ${name} --ready REGEX`;
  const detail = `its screen is not recognised, so nothing is typed; ${hint}`;
  return { state: 'unknown', detail: explainSmallPane(pane) ?? detail };
}

/** Returns the cause and the remediation if `pane` is too small for its screen to be read reliably. */
export function findSmallPaneProblem(pane: Pane | undefined): { problem: string; hint: string } | undefined {
  if (!pane || !isPaneTooSmall(pane)) return undefined;
  const hint = `enlarge it (tmuxq attach ${pane.metadata?.agent})${pane.metadata?.adopted ? '' : ', or run: tmuxq up'}`;
  return { problem: describeSmallPane(pane), hint };
}

export function explainSmallPane(pane: Pane | undefined): string | undefined {
  const found = findSmallPaneProblem(pane);
  return found && `${found.problem}; ${found.hint}`;
}

function deriveExitedState(observation: AgentObservation): DerivedAgentState | undefined {
  const { now, record, pane, heldTasks, hasLeftPane, hasWorker, isOnOtherServer, restartHint } = observation;
  // Only its shell can give it the terminal again, and tmuxq types into no shell.
  if (hasLeftPane && observation.isSuspended)
    return {
      state: 'interrupted',
      detail: `it is suspended, as by Ctrl-Z; run fg in its pane: tmuxq attach ${observation.name}`,
    };
  if (hasLeftPane) {
    const detail = `the adopted program has left its pane (tmuxq attach ${observation.name}); ${restartHint}`;
    return { state: heldTasks.length > 0 ? 'crashed' : 'stopped', detail };
  }
  if (pane?.exitStatus) {
    if (record.isResuming && now - (record.startedAt ?? 0) < STARTUP_TIMEOUT_MS) return { state: 'starting' };
    const isClean = pane.exitStatus.code === 0 && heldTasks.length === 0;
    return {
      state: isClean ? 'stopped' : 'crashed',
      detail: `it ended with ${formatExitStatus(pane.exitStatus)}; ${restartHint}`,
    };
  }
  if (pane || hasWorker) return undefined;
  if (isOnOtherServer && observation.otherHost) {
    const hint = `run tmuxq there, or if that host is gone, delete active/${observation.name}/.agent.json`;
    return { state: 'unknown', detail: `its pane is on the host ${observation.otherHost}; ${hint}` };
  }
  if (isOnOtherServer)
    return { state: 'unknown', detail: 'its pane is on another tmux server; set TMUX or TMUX_TMPDIR' };
  const wasRunning = record.lifecycle === 'started' && !observation.isCopy;
  return wasRunning
    ? { state: 'crashed', detail: `its pane or process is gone; ${restartHint}` }
    : { state: 'stopped', detail: restartHint };
}

function hasRecentInput({ now, heldTasks }: AgentObservation, pane: Pane): boolean {
  return Math.abs(now - getLastInputTime(pane)) < SCREEN_UPDATE_TIMEOUT_MS && isLastInputCurrent(pane, heldTasks);
}

function deriveIdleState(observation: AgentObservation, pane: Pane, screenState: ScreenState): DerivedAgentState {
  const { name, now, turn, adapter } = observation;
  const lastInputAt = getLastInputTime(pane);
  const isInterruptedSinceInput = turn.status === 'interrupted' && turn.changedAt > lastInputAt;
  if (hasRecentInput(observation, pane) && !isInterruptedSinceInput) return { state: 'running' };
  const isAwaitingStopHook = turn.hasHooks && isTurnInProgress(turn);
  if (isAwaitingStopHook && Math.abs(now - turn.changedAt) < SCREEN_UPDATE_TIMEOUT_MS) return { state: 'running' };
  // Where hooks report how a turn ended, the screen's outcome is used only for a turn that they never closed.
  const isScreenStale = (turn.status === 'launched' || turn.status === 'resumed') && lastInputAt < turn.changedAt;
  const screenOutcome = (turn.hasHooks ? isAwaitingStopHook : !isScreenStale) ? screenState.turnOutcome : undefined;
  if (turn.status === 'errored' || screenOutcome === 'errored') return deriveLimitedState(observation, screenState);
  if (observation.isScreenChanging && holdsDeliveredTask(observation) && !isInterruptedSinceInput)
    return { state: 'running' };
  if (turn.status === 'interrupted' || screenOutcome === 'interrupted') return createInterruptedState(name);
  if (!isAwaitingStopHook) {
    const detail = `dispatch is suspended for ${USER_TURN_COOLDOWN_MS / 1000} s after manual input; tmuxq resume ${name}`;
    return { state: 'ready', detail: isAfterUserTurn(turn, now) ? detail : undefined };
  }
  if (!adapter?.hooks?.mayOmitStopHook)
    return { state: now - pane.lastOutputEpochSeconds * 1000 > STOP_HOOK_TIMEOUT_MS ? 'ready' : 'running' };
  // A prompt that no hook closed was interrupted. A continuation that none closed was ignored by the CLI.
  return turn.status === 'prompted' ? createInterruptedState(name) : { state: 'ready' };
}

/** After the reset, an agent whose task was cut short stays limited until its retry. */
function deriveLimitedState(observation: AgentObservation, { notice }: ScreenState): DerivedAgentState {
  const { quotaResetsAt, now } = observation;
  if (quotaResetsAt === undefined)
    return { state: 'limited', detail: notice ?? 'its last turn ended in an API error or a usage limit' };
  if (quotaResetsAt <= now && !holdsDeliveredTask(observation)) return { state: 'ready' };
  const resetDate = new Date(quotaResetsAt);
  const day =
    resetDate.toDateString() === new Date(now).toDateString() ? '' : `${resetDate.toDateString().slice(0, 10)} `;
  return { state: 'limited', detail: `its quota is exhausted until ${day}${resetDate.toTimeString().slice(0, 5)}` };
}

export function holdsDeliveredTask({ heldTasks, delivery }: AgentObservation): boolean {
  return delivery.status !== 'none' && heldTasks.some((task) => getClaimKey(task) === delivery.claimKey);
}

function createInterruptedState(name: string): DerivedAgentState {
  return { state: 'interrupted', detail: `its turn was interrupted; type to it, or: tmuxq resume ${name}` };
}
