/* What the board's keys do. Each calls the code of the command that does the same. */

import { resumeInspectedAgent, selectAgents } from '../agents/control.ts';
import type { Agent } from '../agents/inspect.ts';
import { setAgentPaused } from '../agents/records.ts';
import { getTeamCommands } from '../config/team.ts';
import { cancelUnlessMerged } from '../merge/cancel.ts';
import { publishTask } from '../queue/add.ts';
import { loadQueue, type QueueContext } from '../queue/context.ts';
import { editTask } from '../queue/edit.ts';
import { findTask, findTaskById } from '../queue/find.ts';
import { answerTask, type OperatorResult, requeueTask } from '../queue/operator-actions.ts';
import { readNamedTask } from '../queue/task-text.ts';
import { validateTask } from '../queue/validate.ts';
import type { TaskInfo } from '../status/task-list.ts';
import { TmuxqError } from '../system/errors.ts';
import { runGit } from '../system/git.ts';
import type { Task } from '../task/task.ts';
import { showPane } from '../tmux/session.ts';
import { Pager } from './pager.ts';
import type { Row } from './rows.ts';

/** A returned string is shown as a message. */
export type ActionResult = string | undefined | Promise<string | undefined>;

/** What an action may do with the board. */
export interface ActionContext {
  queue: QueueContext;
  agents: Agent[];
  /** Aborts when the board quits. */
  signal: AbortSignal;
  /** Reads one line. If `submit` throws, the line stays for another attempt. */
  readLine(prompt: string, submit: (text: string) => string): undefined;
  /** Shows `text`, and calls `accept` if the user then presses y: with `mustBeRead`, only once its end was drawn. */
  confirm(text: string, accept: () => ActionResult, mustBeRead?: boolean): undefined;
  showPager(pager: Pager): undefined;
  showMessage(message: string): void;
  /** Leaves the terminal to `work` until it ends. */
  suspendDuring<T>(work: () => Promise<T>): Promise<T>;
  quit(): void;
}

export interface Action {
  key: string;
  help: string;
  /** Returns the hint, or undefined if the key does not apply to `row`. */
  getHint(row?: Row): string | undefined;
  /** It would do harm on another task than the user meant. */
  changesTask?: boolean;
  run(context: ActionContext, row?: Row): ActionResult;
}

function defineTaskAction(
  definition: { key: string; hint: string; help: string; changesTask?: boolean },
  appliesTo: (task: TaskInfo, row: Row) => boolean,
  run: (context: ActionContext, task: TaskInfo, getTask: () => Task) => ActionResult,
): Action {
  return {
    changesTask: true,
    ...definition,
    getHint: (row) => (row?.task && appliesTo(row.task, row) ? definition.hint : undefined),
    run: (context, row) => row?.task && run(context, row.task, pinTask(context.queue, row.task)),
  };
}

export const ACTIONS: Action[] = [
  defineTaskAction(
    { key: 'a', hint: 'answer', help: 'answer a blocked task' },
    ({ state }) => state === 'blocked',
    (context, task, getTask) =>
      context.readLine(`Answer ${task.id}`, (message) => {
        if (!message.trim()) throw new TmuxqError('usage', 'type the answer, or press Esc');
        return formatTransition(answerTask(context.queue, { task: getTask().path, message }));
      }),
  ),
  defineTaskAction(
    { key: 'd', hint: 'diff', help: "read the task's diff", changesTask: false },
    ({ branch }) => branch !== null,
    async (context, { path }) => {
      const { resolveOwnChange } = await import('../worktrees/diff.ts');
      const { repository, base, tip } = await resolveOwnChange(context.queue, findTask(context.queue, path));
      const diff = await runGit(repository, ['diff', base, tip, '--']);
      return context.showPager(new Pager(diff || 'The task has changed nothing.', true));
    },
  ),
  defineTaskAction(
    { key: 'm', hint: 'merge', help: 'check and merge; asks first' },
    (_, row) => row.section === 'unmerged',
    confirmMerge,
  ),
  {
    key: 'enter',
    help: "go to the agent's pane, or read the task",
    getHint: (row) => (row?.agent?.pane ? 'pane' : row?.task && 'read'),
    run: openRow,
  },
  defineTaskAction(
    { key: 'e', hint: 'edit', help: 'edit a queued or blocked task' },
    ({ state }) => ['queued', 'blocked', 'invalid'].includes(state),
    (context, _, getTask) => context.suspendDuring(() => editTask(context.queue, getTask())),
  ),
  defineTaskAction(
    { key: 'r', hint: 'requeue', help: 'requeue, with a note' },
    () => true,
    (context, task, getTask) =>
      context.readLine(`Requeue ${task.id}, note`, (text) => {
        const request = { task: getTask().path, message: text.trim() || undefined };
        return formatTransition(requeueTask(context.queue, request));
      }),
  ),
  defineTaskAction(
    { key: 'x', hint: 'cancel', help: 'cancel; asks first' },
    ({ state }, { section }) => state !== 'canceled' && (state !== 'done' || section === 'unmerged'),
    (context, task, getTask) =>
      context.confirm(`Cancel ${task.id}?\n${task.title}`, () =>
        formatTransition(cancelUnlessMerged(context.queue, { task: getTask().path })),
      ),
  ),
  {
    key: 'n',
    help: 'add a task',
    getHint: () => 'new',
    run: (context) => context.readLine('New task', (text) => `added ${publishTask(context.queue, validateTask(text))}`),
  },
  {
    key: 'p',
    help: 'pause or resume the selected agent; on any other row, the team, after asking',
    getHint: (row) => (!row?.agent ? 'pause all' : isResumable(row.agent) ? 'resume' : 'pause'),
    run: (context, row) =>
      row?.agent
        ? togglePause(context, row)
        : context.confirm(`${context.agents.every(({ isPaused }) => isPaused) ? 'Resume' : 'Pause'} every agent?`, () =>
            togglePause(context),
          ),
  },
];

/**
 * Returns a function that reads the task that the user saw. It throws if the task has moved since, even if it has come
 * back, as the action would then mean something else.
 */
function pinTask(queue: QueueContext, { id, path }: TaskInfo): () => Task {
  const historyLength = findTaskById(queue, id)?.history.length;
  return () => {
    const task = findTaskById(queue, id);
    if (task?.path === path && task.history.length === historyLength) return task;
    const change = !task
      ? 'is gone'
      : task.path === path
        ? 'has moved and come back'
        : `has moved to ${task.location.directory}/`;
    throw new TmuxqError('task-moved', `${id} ${change}`, 'nothing was done');
  };
}

function formatTransition({ id, location }: OperatorResult): string {
  return `${id} → ${location.directory}/`;
}

async function openRow(context: ActionContext, row?: Row): Promise<undefined> {
  const pane = row?.agent?.pane;
  if (!pane)
    return row?.task && context.showPager(new Pager(readNamedTask(context.queue, row.task.path).bytes.toString()));
  if (!process.env.TMUX) return void (await context.suspendDuring(() => showPane(pane)));
  await showPane(pane);
  // A popup has no pane id, and would cover the agent.
  if (!process.env.TMUX_PANE) context.quit();
  return undefined;
}

/** An agent may have edited the team file, so the merge runs exactly the lines that the question shows. */
function confirmMerge(context: ActionContext, task: TaskInfo, getTask: () => Task): undefined {
  const queue = loadQueue(context.queue.root);
  const { setup, check, teardown } = getTeamCommands(queue.team);
  const commandLines = Object.entries({ setup, check, teardown }).flatMap(([name, line]) =>
    line ? `${name}: ${line}` : [],
  );
  const lines = [`Merge ${task.id}?`, task.title, ...(task.waiting ? [task.waiting] : [])];
  if (commandLines.length > 0) lines.push('', 'This may run, from tmuxq.yaml:', ...commandLines);
  const mergeTask = async (): Promise<string> => {
    const { assertMergeable, mergeTasks } = await import('../merge/merge.ts');
    const current = getTask();
    assertMergeable(queue, current);
    context.showMessage(`merging ${task.id}`);
    const outcomes = await mergeTasks(queue, [current], { signal: context.signal, log: context.showMessage });
    return outcomes.map(({ id, message }) => `${id}: ${message}`).join('; ');
  };
  return context.confirm(lines.join('\n'), mergeTask, commandLines.length > 0);
}

function isResumable({ isPaused, state }: Agent): boolean {
  return isPaused || state === 'interrupted' || state === 'limited';
}

async function togglePause({ queue, agents }: ActionContext, row?: Row): Promise<string> {
  const shouldResume = row?.agent ? isResumable(row.agent) : agents.every(({ isPaused }) => isPaused);
  for (const agent of await selectAgents(queue, row?.agent?.name)) {
    if (shouldResume) await resumeInspectedAgent(queue, agent);
    else setAgentPaused(queue.root, agent.name, true);
  }
  return `${shouldResume ? 'resumed' : 'paused'} ${row?.agent?.name ?? 'every agent'}`;
}
