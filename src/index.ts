import { PassThrough } from 'node:stream';
import * as agentControl from './agents/control.ts';
import { rescanForAgent } from './agents/hooks.ts';
import { findAgent } from './agents/inspect.ts';
import type { Started } from './agents/launch.ts';
import { scanWithWorktreeBlockers } from './agents/previous-holder.ts';
import { type AddedAgent, createAddedSpec, selectSpecs } from './agents/specs.ts';
import { startAgents } from './agents/start.ts';
import { stopAgents } from './agents/stop.ts';
import { parseAddress } from './config/names.ts';
import { BranchInspector } from './merge/branch-status.ts';
import { cancelUnlessMerged } from './merge/cancel.ts';
import { publishTask } from './queue/add.ts';
import { loadQueue, type QueueContext } from './queue/context.ts';
import { findTask } from './queue/find.ts';
import * as holderActions from './queue/holder-actions.ts';
import { type ImportInput, type ImportResult, importRecords } from './queue/import.ts';
import * as operatorActions from './queue/operator-actions.ts';
import { includeTasks } from './queue/scopes.ts';
import { type Keys, validateTask } from './queue/validate.ts';
import { createSnapshotCollector } from './status/collect.ts';
import { followEvents, type QueueEvent } from './status/events.ts';
import { type HistoryFilter, listHistory, type TaskHistory } from './status/history.ts';
import { type AgentInfo, countFinishedTasks, type Status, toAgentInfo, toStatus } from './status/status.ts';
import { listTasks, listUnfinishedTasks, type TaskFilter, type TaskInfo, toTaskInfo } from './status/task-list.ts';
import { type Waited, waitForTasks } from './status/wait.ts';
import { callWrappingErrors, toTmuxqError, wrapMethodErrors } from './system/wrap-errors.ts';
import type { TaskState } from './task/location.ts';

export { type ErrorCode, TmuxqError } from './system/errors.ts';
export type {
  AddedAgent,
  AgentInfo,
  HistoryFilter,
  ImportInput,
  ImportResult,
  Keys,
  QueueEvent,
  Started,
  Status,
  TaskHistory,
  TaskInfo,
  Waited,
};

/** The operations of one queue. A task is named by id, unique prefix or path. Each transition returns the new state. */
export interface TaskQueue {
  readonly root: string;
  /** Returns the id once the task is safely on disk. */
  add(text: string, options?: Keys & { id?: string }): string;
  /** As `add --jsonl`: adds the tasks whose ids do not exist yet, in order. If one is invalid, it adds none. */
  importTasks(tasks: ImportInput[], defaults?: Keys): ImportResult[];
  /** As `add --checklist`: imports the unchecked top-level items of `markdown`. */
  importChecklist(markdown: string, defaults?: Keys): Promise<ImportResult[]>;
  /** Every task in one state or left to merge, or else every unfinished one and the ten latest finished. */
  list(state?: TaskFilter): TaskInfo[];
  /** As in `list`, but with the full text of the last result. */
  get(task: string): TaskInfo;
  wait(tasks: string[] | 'all', options?: { signal?: AbortSignal }): Promise<Waited>;
  requeue(task: string, options?: { to?: string; message?: string }): TaskState;
  cancel(task: string, message?: string): TaskState;
  answer(task: string, message: string): TaskState;
  status(): Promise<Status>;
  /** The started tasks with their steps, tokens and incidents, as `log --json` gives them. */
  log(filter?: HistoryFilter): TaskHistory[];
  /** Events from now on, until the signal aborts or the loop is left. */
  events(options?: { signal?: AbortSignal }): AsyncIterable<QueueEvent>;
  /** The operations of an agent, for a program that does tasks itself. */
  worker(name: string): Worker;
  /** An interactive agent in a tmux pane. */
  pane(name: string): PaneAgent;
}

export interface Worker {
  /** The task that it holds, else the next that it may claim. */
  rescan(): Promise<TaskInfo | undefined>;
  done(task: string, result?: string): TaskState;
  fail(task: string, message: string): TaskState;
  reject(task: string, message: string): TaskState;
  handoff(task: string, to: string, message: string): TaskState;
  block(task: string, message: string, on?: string[]): TaskState;
}

export interface PaneAgent {
  /** Starts it unless it runs, resuming its conversation where it can. Without options it must be in the team file. */
  start(options?: AddedAgent): Promise<Started>;
  /** Returns its state, which is `ready` when it accepts input, and its conversation's id. */
  inspect(): Promise<AgentInfo>;
  /** Rejects unless the submission of `text` was confirmed. */
  send(text: string): Promise<void>;
  peek(): Promise<string>;
  /** False if it was not in a turn. */
  interrupt(): Promise<boolean>;
  pause(): Promise<void>;
  resume(): Promise<void>;
  stop(): Promise<void>;
}

/** Opens the queue at `root`, else at `$TMUXQ_ROOT`, else the nearest one upward. Failures throw a `TmuxqError`. */
export function openQueue(root?: string): TaskQueue {
  const resolvedRoot = callWrappingErrors(() => loadQueue(root).root);
  // As with a command, each call reads the current directories and team file.
  const loadContext = (): QueueContext => loadQueue(resolvedRoot);
  return wrapMethodErrors<TaskQueue>({
    root: resolvedRoot,
    add: (text, { id, ...keys } = {}) => publishTask(loadContext(), validateTask(text, keys), { id }),
    importTasks(tasks, defaults) {
      const records = tasks.map((value, index) => ({ position: `tasks[${index}]`, value }));
      return importRecords(loadContext(), records, { defaults });
    },
    async importChecklist(markdown, defaults) {
      const { parseChecklist } = await import('./queue/checklist.ts');
      return importRecords(loadContext(), parseChecklist(markdown), { defaults });
    },
    list: (state) => listTasks(loadContext(), state).tasks,
    get(name) {
      const queue = loadContext();
      const task = findTask(queue, name);
      const listed = task.endedAt
        ? undefined
        : listUnfinishedTasks(queue, scanWithWorktreeBlockers(queue, includeTasks(queue, [task.id]))).find(
            ({ id }) => id === task.id,
          );
      return {
        ...toTaskInfo(task, listed?.waiting ?? undefined, new BranchInspector(queue)),
        result: task.result ?? null,
      };
    },
    wait: async (tasks, options) => waitForTasks(loadContext(), tasks, options),
    requeue: (task, { to, message } = {}) =>
      operatorActions.requeueTask(loadContext(), { task, message }, to).location.state,
    cancel: (task, message) => cancelUnlessMerged(loadContext(), { task, message }).location.state,
    answer: (task, message) => operatorActions.answerTask(loadContext(), { task, message }).location.state,
    async status() {
      const queue = loadContext();
      return toStatus(queue, await createSnapshotCollector(queue)(), countFinishedTasks(queue));
    },
    log: (filter) => listHistory(loadContext(), filter),
    events: ({ signal } = {}) => createEventStream(loadContext(), signal),
    worker: (name) => wrapMethodErrors(createWorker(loadContext, parseAddress(name))),
    pane: (name) => wrapMethodErrors(createPaneAgent(loadContext, parseAddress(name))),
  });
}

function createWorker(loadContext: () => QueueContext, agent: string): Worker {
  return {
    rescan: async () => rescanForAgent(loadContext(), agent).then((task) => task && toTaskInfo(task)),
    done: (task, message) => holderActions.completeTask(loadContext(), { agent, task, message }).location.state,
    fail: (task, message) => holderActions.failTask(loadContext(), { agent, task, message }).location.state,
    reject: (task, message) => holderActions.rejectTask(loadContext(), { agent, task, message }).location.state,
    handoff: (task, to, message) =>
      holderActions.handOffTask(loadContext(), { agent, task, message }, to).location.state,
    block: (task, message, on) => holderActions.blockTask(loadContext(), { agent, task, message }, on).location.state,
  };
}

function createPaneAgent(loadContext: () => QueueContext, name: string): PaneAgent {
  return {
    async start(options) {
      const queue = loadContext();
      const specs = options ? [createAddedSpec(queue, name, options)] : await selectSpecs(queue, [name]);
      return (await startAgents(queue, specs))[0] as Started;
    },
    inspect: async () => toAgentInfo(await findAgent(loadContext(), name)),
    send: async (text) => agentControl.sendToAgent(loadContext(), name, text),
    peek: async () => agentControl.readAgentScreen(loadContext(), name),
    interrupt: async () => agentControl.interruptAgent(loadContext(), name),
    pause: async () => agentControl.pauseAgent(loadContext(), name),
    resume: async () => agentControl.resumeAgent(loadContext(), name),
    stop: async () => void (await stopAgents(loadContext(), [name])),
  };
}

function createEventStream(queue: QueueContext, signal?: AbortSignal): AsyncIterable<QueueEvent> {
  const consumer = new AbortController();
  const stream = new PassThrough({ objectMode: true }).on('close', () => consumer.abort());
  const stopSignal = AbortSignal.any(signal ? [signal, consumer.signal] : [consumer.signal]);
  followEvents(queue, stopSignal, (event) => stream.write(event)).then(
    () => stream.end(),
    (error: unknown) => stream.destroy(toTmuxqError(error)),
  );
  return stream;
}
