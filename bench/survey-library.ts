// The survey's rows for the library. The calls run in this process, so they leave out its start and are compiled.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { PaneAgent, TaskQueue } from '../src/index.ts';
import { env, packageDirectory } from './harness.ts';
import { HOLDER, measureCall, type SurveyRecorder } from './survey-recorder.ts';

const IMPORT_TASK_COUNT = 100;

/** Needs the team to be running. */
export async function recordLibraryCalls(recorder: SurveyRecorder): Promise<void> {
  const { openQueue }: typeof import('../src/index.ts') = await import(join(packageDirectory, 'dist/lib/index.js'));
  for (const name of ['TMUX', 'TMUX_PANE', 'TMUXQ_AGENT']) delete process.env[name];
  Object.assign(process.env, env);
  const { path } = recorder.root;
  await recordCall(
    recorder,
    '`openQueue`',
    () => openQueue(path),
    ({ root }) => root === path,
  );
  const queue = openQueue(path);
  await recordAdditions(recorder, queue);
  await recordListings(recorder, queue);
  await recordTransitions(recorder, queue);
  await recordPaneCalls(recorder, queue.pane('spare'));
}

/** Records `call`, and throws unless `isExpected` accepts its result. */
function recordCall<T>(
  recorder: SurveyRecorder,
  label: string,
  call: () => T | Promise<T>,
  isExpected: (result: T) => boolean | Promise<boolean>,
  prepare?: () => Promise<unknown>,
): Promise<void> {
  return recorder.record(`library ${label}`, async () => {
    await prepare?.();
    const [time, result] = await measureCall(call);
    assert.ok(await isExpected(result), `unexpected outcome of ${label}: ${JSON.stringify(result)?.slice(0, 500)}`);
    return time;
  });
}

async function recordAdditions(recorder: SurveyRecorder, queue: TaskQueue): Promise<void> {
  const { tasks, checklist } = recorder.createImport(IMPORT_TASK_COUNT);
  const additions: [label: string, taskCount: number, call: () => unknown][] = [
    ['`add`', 1, () => queue.add(recorder.root.createBody(), { priority: 'high' })],
    [`\`importTasks\`, ${tasks.length} tasks`, tasks.length, () => queue.importTasks(tasks)],
    [`\`importChecklist\`, ${tasks.length} tasks`, tasks.length, () => queue.importChecklist(checklist)],
  ];
  for (const [label, taskCount, call] of additions)
    await recorder.record(`library ${label}`, () =>
      recorder.measureAddition(taskCount, async () => (await measureCall(call))[0]),
    );
}

async function recordListings(recorder: SurveyRecorder, queue: TaskQueue): Promise<void> {
  const { size, ids } = recorder.root;
  const [doneId = '', queuedId = ''] = [ids.done.at(-1), ids.queued.at(-1)];
  await recordCall(
    recorder,
    '`list`',
    () => queue.list(),
    ({ length }) => length >= size.queued,
  );
  await recordCall(
    recorder,
    '`get`, a done task',
    () => queue.get(doneId),
    ({ state }) => state === 'done',
  );
  await recordCall(
    recorder,
    '`get`, a queued task',
    () => queue.get(queuedId),
    ({ waiting }) => waiting !== null,
  );
  await recordCall(
    recorder,
    '`wait`, a done task',
    () => queue.wait([doneId]),
    ({ ok }) => ok,
  );
  await recordCall(
    recorder,
    '`status`',
    () => queue.status(),
    ({ counts }) => counts.queued === size.queued,
  );
  await recordCall(
    recorder,
    '`log`, with all of done/ older than `since`',
    () => queue.log({ since: '1s' }),
    (tasks) => tasks.some(({ state }) => state === 'queued'),
  );
  await recorder.record('library `events`, to its first event', () =>
    recorder.measureFirstEvent(async () => {
      for await (const { task } of queue.events()) return task;
      return null;
    }),
  );
}

async function recordTransitions(recorder: SurveyRecorder, queue: TaskQueue): Promise<void> {
  const worker = queue.worker(HOLDER);
  const createHeldTask = (): Promise<string> => recorder.createHeldTask();
  const transitions: [
    name: string,
    create: () => string | Promise<string>,
    call: (id: string) => unknown,
    directory: string,
  ][] = [
    ['requeue', createHeldTask, (id) => queue.requeue(id, { to: 'docs' }), 'queue/docs'],
    ['cancel', createHeldTask, (id) => queue.cancel(id), 'done/canceled'],
    ['answer', () => recorder.createBlockedTask(), (id) => queue.answer(id, 'The new one'), `active/${HOLDER}`],
    ['rescan', () => recorder.createQueuedTask(HOLDER), () => worker.rescan(), `active/${HOLDER}`],
    ['done', createHeldTask, (id) => worker.done(id, 'Approved'), 'done'],
    ['fail', createHeldTask, (id) => worker.fail(id, 'No such page'), 'done/failed'],
    ['reject', createHeldTask, (id) => worker.reject(id, 'It needs a test'), 'queue/build-1'],
    ['handoff', createHeldTask, (id) => worker.handoff(id, 'docs', 'It is for the manual'), 'queue/docs'],
    ['block', createHeldTask, (id) => worker.block(id, 'Which schema?'), `active/${HOLDER}/blocked`],
  ];
  for (const [name, create, call, directory] of transitions) {
    await recorder.record(`library \`${name}\``, async () => {
      const id = await create();
      const [time] = await measureCall(() => call(id));
      recorder.removeTasks(directory, id);
      return time;
    });
  }
}

async function recordPaneCalls(recorder: SurveyRecorder, pane: PaneAgent): Promise<void> {
  const hasState = async (expected: string): Promise<boolean> => (await pane.inspect()).state === expected;
  await recordCall(
    recorder,
    '`stop`',
    () => pane.stop(),
    () => hasState('stopped'),
    () => pane.start(),
  );
  await recordCall(
    recorder,
    '`start`',
    () => pane.start(),
    ({ outcome }) => outcome === 'fresh',
    () => pane.stop(),
  );
  await recordCall(
    recorder,
    '`pause`',
    () => pane.pause(),
    () => hasState('paused'),
  );
  await recordCall(
    recorder,
    '`resume`',
    () => pane.resume(),
    () => hasState('ready'),
  );
  await recordCall(
    recorder,
    '`inspect`',
    () => pane.inspect(),
    ({ state }) => state === 'ready',
  );
  await recordCall(
    recorder,
    '`send`',
    () => pane.send('hello'),
    async () => (await pane.peek()).includes('got hello'),
  );
  await recordCall(
    recorder,
    '`peek`',
    () => pane.peek(),
    (screen) => screen.includes('got hello'),
  );
  await recordCall(
    recorder,
    '`interrupt`',
    () => pane.interrupt(),
    Boolean,
    () => pane.send('work'),
  );
  await pane.resume();
}
