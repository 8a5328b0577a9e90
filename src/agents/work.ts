/* `tmuxq work`: an agent without a TUI, which runs one command for each task. */

import { addAbortListener } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { getProjectDirectory, WORKTREES_DIRECTORY } from '../config/root.ts';
import { getBacklog } from '../queue/backlog.ts';
import { findAgentSpec, type Logger, type QueueContext, refreshTeam } from '../queue/context.ts';
import { findTaskById } from '../queue/find.ts';
import { hasSameInode } from '../queue/read.ts';
import { runWatchLoop } from '../queue/watch.ts';
import { ignoreDisconnection, isDisconnection, retryAfterDisconnection } from '../system/disconnection.ts';
import { getErrorMessage, hasErrorCode, ignoreSystemError } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import {
  acquireOrRenewLease,
  DISPATCHER_LEASE_DIRECTORY,
  getLeaseHolderPid,
  LEASE_RENEWAL_INTERVAL_MS,
  releaseLease,
} from '../system/lease.ts';
import { getProcessStatus, identifyProcess } from '../system/processes.ts';
import { createCommandRunner } from '../system/run-command.ts';
import { assertMounted, isOnSshfs } from '../system/sshfs.ts';
import type { Task } from '../task/task.ts';
import { wasPassedOnByHolder } from '../task/worktree-entries.ts';
import { findStepRisk } from '../worktrees/node-modules.ts';
import { releasePorts, reservePorts } from '../worktrees/ports.ts';
import { getBranchName } from '../worktrees/repository.ts';
import { WorktreeScheduler } from '../worktrees/scheduler.ts';
import { getTaskVariables, type TeamCommandContext } from '../worktrees/team-commands.ts';
import { claimNextTask } from './assign.ts';
import {
  findPreviousHolder,
  findRunningTaskId,
  isWorkingByRecords,
  scanWithWorktreeBlockers,
} from './previous-holder.ts';
import { isAgentPaused, readAgentRecord, readRecord, removeRecord, writeAgentRecord, writeRecord } from './records.ts';
import { readTurn, recordTurnEvent } from './turn-store.ts';
import { resolveCommandDirectory, resolveExecutable } from './work-command.ts';
import { isDiskFull, recordOutcome, type WorkOutcome, waitForWorkerAbort } from './work-outcome.ts';

/** How often the worker renews its lease, records the queue's order, and checks whether its command must stop. */
const POLL_INTERVAL_MS = 200;
/** How often, during a command, it looks for worktrees to prepare. */
const SCHEDULING_INTERVAL_MS = 1000;

export interface WorkerOptions {
  agent: string;
  command: string[];
  /** Ends the loop. The current task stays held, and runs again at the next start. */
  signal: AbortSignal;
  log: Logger;
  onOutput?: (chunk: Buffer) => void;
}

export async function runWorker(queue: QueueContext, options: WorkerOptions): Promise<void> {
  const { root } = queue;
  const { agent, signal, log } = options;
  if (!acquireName(root, agent)) log(`another process works as ${agent}; waiting for it to end`);
  while (!ignoreDisconnection(root, () => acquireName(root, agent)) && !signal.aborted) await sleep(POLL_INTERVAL_MS);
  if (signal.aborted) return;
  const record = { ...readAgentRecord(root, agent), isRemoved: undefined };
  writeAgentRecord(root, agent, { ...record, startedAt: Date.now(), lifecycle: 'started' });
  recordTurnEvent(root, agent, { type: 'reset' });
  await using worker = new Worker(queue, options);
  await retryAfterDisconnection(root, options, () =>
    runWatchLoop(queue, signal, () => worker.drainQueue(), { isWorker: true }),
  );
  const current = readAgentRecord(root, agent);
  // In a pane, only `down` makes an exit intentional.
  if (!current.server) writeAgentRecord(root, agent, { ...current, lifecycle: 'stopped' });
}

/** A suspended worker loses its lease while its command runs on, so both must be free. */
function acquireName(root: string, agent: string): boolean {
  return acquireOrRenewLease(root, `active/${agent}`) && findRunningTaskId(root, agent) === undefined;
}

class Worker implements AsyncDisposable {
  readonly #queue: QueueContext;
  readonly #options: WorkerOptions;
  readonly #runner = createCommandRunner();
  readonly #shutdown = new AbortController();
  readonly #commandContext: TeamCommandContext;
  readonly #worktrees: WorktreeScheduler;
  /** As it was at the start, like the command, since an agent may be able to edit the team file. */
  readonly #configuredDirectory?: string;
  readonly #leaseTimer: NodeJS.Timeout;
  /** For the tasks without a worktree, which run one at a time. */
  #firstPort?: number;
  #scheduledAt = 0;
  #isClaiming = false;
  /** As read before the claim. It is only compared for equality, since another host's clock may have set it. */
  #turnChangedAt = 0;
  /** Whether `.command.json` may exist. The file outlasts the command only if the mount has dropped. */
  #hasCommandRecord = false;

  constructor(queue: QueueContext, options: WorkerOptions) {
    this.#queue = queue;
    this.#options = options;
    this.#commandContext = { signal: AbortSignal.any([options.signal, this.#shutdown.signal]), log: options.log };
    this.#worktrees = new WorktreeScheduler(queue, {
      ...this.#commandContext,
      onChange: () => {},
      isClaiming: () => this.#isClaiming,
    });
    this.#configuredDirectory = findAgentSpec(queue, options.agent)?.cwd;
    // A claim can wait for `setup` longer than a lease lasts.
    const renewLease = (): unknown =>
      ignoreSystemError(() => acquireOrRenewLease(queue.root, `active/${options.agent}`));
    this.#leaseTimer = setInterval(renewLease, LEASE_RENEWAL_INTERVAL_MS);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const { root } = this.#queue;
    this.#shutdown.abort();
    await this.#worktrees.waitForJobs();
    clearInterval(this.#leaseTimer);
    this.#runner[Symbol.dispose]();
    if (this.#firstPort) releasePorts(root, `/${this.#options.agent}`);
    releaseLease(root, `active/${this.#options.agent}`);
  }

  /** Runs tasks until none is left for this agent. */
  async drainQueue(): Promise<undefined> {
    const queue = this.#queue;
    const { agent, signal, log } = this.#options;
    const isSuspended = (): boolean => {
      const { status, changedAt } = readTurn(queue.root, agent);
      this.#turnChangedAt = changedAt;
      return isAgentPaused(queue.root, agent) || status === 'interrupted';
    };
    this.#removeCommandRecord();
    while (!signal.aborted && acquireName(queue.root, agent) && !isSuspended()) {
      refreshTeam(queue, log);
      const task = await this.#claimNextTask();
      if (task && !signal.aborted && acquireName(queue.root, agent)) await this.#runTask(task);
      else return void this.#scheduleWorktrees();
    }
  }

  async #claimNextTask(): Promise<Task | undefined> {
    this.#isClaiming = true;
    try {
      return await claimNextTask(this.#queue, this.#options.agent, this.#commandContext);
    } catch (error) {
      if (this.#options.signal.aborted) return undefined;
      throw error;
    } finally {
      this.#isClaiming = false;
    }
  }

  async #runTask(task: Task): Promise<void> {
    const { agent, signal, log } = this.#options;
    const { root } = this.#queue;
    const stop = new AbortController();
    using _listener = addAbortListener(signal, () => stop.abort(signal.reason));
    using _timer = setInterval(() => {
      if (ignoreDisconnection(root, () => this.#mustStop(task))) stop.abort('SIGINT');
      ignoreSystemError(() => this.#recordQueueOrder());
      if (performance.now() - this.#scheduledAt > SCHEDULING_INTERVAL_MS) this.#scheduleWorktrees();
    }, POLL_INTERVAL_MS);
    try {
      const outcome = await this.#runCommand(task, stop.signal);
      if (outcome) await waitForWorkerAbort(outcome, stop.signal);
      if (stop.signal.aborted || !outcome) return log(`${task.id} was interrupted`);
      const { location } = await recordOutcome(this.#queue, { agent, signal, log }, task, outcome);
      log(`${task.id} → ${location.directory}/`);
    } catch (error) {
      // A task that was moved away meanwhile is no reason to stop.
      if (!hasErrorCode(error, 'ENOENT', 'task-not-found', 'task-moved')) throw error;
      log(getErrorMessage(error));
    }
  }

  /** Returns undefined if the task has been moved. */
  async #runCommand(task: Task, signal: AbortSignal): Promise<WorkOutcome | undefined> {
    const queue = this.#queue;
    const { root } = queue;
    const { agent, onOutput } = this.#options;
    const agentDirectory = this.#configuredDirectory ?? (task.usesWorktree ? getProjectDirectory(root) : process.cwd());
    const cwd = resolveCommandDirectory(root, agentDirectory, task);
    const command = resolveExecutable(this.#options.command, [cwd ?? agentDirectory, agentDirectory]);
    if (task.parseError) return { type: 'invalid', cause: task.parseError.cause };
    if (!cwd)
      return { type: 'invalid', cause: `its cwd ${task.metadata.cwd} is not a directory inside that of ${agent}` };
    const risk = task.usesWorktree && task.step > 1 && (await findStepRisk(queue, task));
    if (risk) return { type: 'unsafe', cause: risk };
    const env = {
      ...process.env,
      ...this.#getVariables(task),
      TMUXQ_ROOT: root,
      TMUXQ_AGENT: agent,
      TMUXQ_TASK: task.path,
    };
    const recordCommand = (pid: number): void => {
      this.#hasCommandRecord = true;
      try {
        writeRecord(root, agent, 'command', { task: task.id, ...identifyProcess(pid) });
      } catch (error) {
        // A command that has started runs on, and its lease still shows that the worker is alive.
        const hasStarted = pid !== process.pid;
        if (!isDiskFull(error) && !(hasStarted && isDisconnection(root, error))) throw error;
      }
    };
    // Recorded before the task is checked, so that whoever claims it after a move finds the record and waits.
    if (task.usesWorktree) recordCommand(process.pid);
    try {
      if (task.usesWorktree && !hasSameInode(task)) return undefined;
      const running = this.#runner.runCommand({
        command,
        cwd,
        env,
        inputPath: task.path,
        signal,
        onOutput,
        onStart: recordCommand,
      });
      this.#scheduleWorktrees();
      return { type: 'exited', ...(await running) };
    } finally {
      ignoreDisconnection(root, () => this.#removeCommandRecord());
    }
  }

  #recordQueueOrder(): void {
    const backlog = getBacklog(this.#queue);
    backlog.refresh();
    backlog.recordOrder();
  }

  #removeCommandRecord(): void {
    if (!this.#hasCommandRecord) return;
    const { root } = this.#queue;
    const { agent } = this.#options;
    assertMounted(root);
    // A loop on another host may have taken the name meanwhile, and the record with it.
    if (!isOnSshfs(root) || getProcessStatus(readRecord(root, agent, 'command')) !== 'unreachable')
      removeRecord(root, agent, 'command');
    this.#hasCommandRecord = false;
  }

  #getVariables({ id, usesWorktree }: Task): Record<string, string> {
    const { root } = this.#queue;
    if (usesWorktree) return getTaskVariables(root, id, getBranchName(id), reservePorts(root, id));
    ignoreSystemError(() => (this.#firstPort ??= reservePorts(root, `/${this.#options.agent}`)));
    return getTaskVariables(root, id, '', this.#firstPort);
  }

  #mustStop(task: Task): boolean {
    const queue = this.#queue;
    const { agent } = this.#options;
    const { status, changedAt } = readTurn(queue.root, agent);
    if (status === 'interrupted' || !acquireOrRenewLease(queue.root, `active/${agent}`)) return true;
    const current = hasSameInode(task) ? task : findTaskById(queue, task.id);
    if (current?.path === task.path) return false;
    const wasReleased = status === 'resumed' && changedAt !== this.#turnChangedAt;
    // The task was taken from this agent, and its next holder waits for the worktree.
    const isAwaited =
      !!current &&
      !current.endedAt &&
      !wasPassedOnByHolder(current) &&
      findPreviousHolder(queue.root, current) === agent;
    return wasReleased || isAwaited;
  }

  /** A dispatcher does this for all agents. Without one, each worker does it for all that are running. */
  #scheduleWorktrees(): void {
    const { root } = this.#queue;
    this.#scheduledAt = performance.now();
    ignoreSystemError(() => {
      if (
        !lstatIfExists(`${root}/${WORKTREES_DIRECTORY}`) ||
        getLeaseHolderPid(root, DISPATCHER_LEASE_DIRECTORY) !== undefined
      )
        return;
      const snapshot = scanWithWorktreeBlockers(this.#queue);
      const workers = snapshot.agents.filter(({ name }) => getLeaseHolderPid(root, `active/${name}`) !== undefined);
      this.#worktrees.startJobs(snapshot, workers, (agent, id) => isWorkingByRecords(root, agent, id));
    });
  }
}
