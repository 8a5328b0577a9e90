// A partial scan, or one from a cache, must lead to the same choice as reading every file.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { claimNextTask } from '../../src/agents/assign.ts';
import { openQueue } from '../../src/index.ts';
import { getAgentRouting } from '../../src/queue/context.ts';
import { completeTask } from '../../src/queue/holder-actions.ts';
import { scanAndReconcile } from '../../src/queue/reconcile.ts';
import { scanQueue } from '../../src/queue/scan.ts';
import { selectNextTask } from '../../src/queue/select.ts';
import { runWatchLoop } from '../../src/queue/watch.ts';
import { followEvents } from '../../src/status/events.ts';
import { formatEntry } from '../../src/task/trail.ts';
import { createInProcessQueue, TEAM, withFrontMatter } from '../support/queue.ts';

const IDS = [...'abcdefghijkl'];
const KEYS = ['title: Plain', 'priority: high', 'priority: low', '"priority": urgent', 'to: review', 'then: [review]'];
const BLOCKING_KEYS = [
  'after: a',
  'after: failed',
  'after: [finished]',
  'after: X-1',
  'status: done',
  'to: [',
  'id: x-1',
];
const taskText = fc
  .subarray([...KEYS, ...BLOCKING_KEYS], { maxLength: 2 })
  .map((keys) => withFrontMatter(keys.join('\n')));
const queuedPath = fc
  .tuple(fc.constantFrom('queue', 'queue', 'queue/build', 'queue/review'), fc.constantFrom(...IDS))
  .map(([directory, id]) => `${directory}/${id}.md`);

/** Stops the monotonic clock, so that no timer makes up for a change that the cache has missed. */
function stopRescanTimers() {
  const now = performance.now();
  const spy = vi.spyOn(performance, 'now').mockReturnValue(now);
  onTestFinished(() => spy.mockRestore());
  return { advanceClock: (durationMs: number) => spy.mockReturnValue(performance.now() + durationMs) };
}

/** Returns a context as a watcher that sees nothing leaves it, such as on a network filesystem. */
const loadWithSilentWatcher = (fixture) => ({ ...fixture.loadQueue(), changedPaths: new Set<string>() });

function createBacklog(taskCount: number, keys = 'title: Task') {
  const fixture = createInProcessQueue({ 'tmuxq.yaml': TEAM });
  for (let index = 0; index < taskCount; index++) {
    const id = `t${index}`;
    fixture.renameIntoQueue(
      `queue/${id}.md`,
      withFrontMatter(keys) + formatEntry({ event: 'added', time: index + 1, id }),
    );
  }
  return fixture;
}

/** The spy also sees the calls through named imports. */
function spyOnFs(name: 'openSync' | 'readdirSync') {
  const spy = vi.spyOn(fs, name);
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
  return spy;
}

/** Returns the growing list of events, once the first scan is over. */
async function collectEvents(fixture) {
  const events = [];
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  void followEvents(fixture.loadQueue(), stop.signal, (event) => events.push(event));
  let probeCount = 0;
  await fixture.waitUntil(() => {
    fixture.writeFiles({ [`queue/nobody/probe${probeCount++}.md`]: 'Probe\n' });
    return events.some(({ event }) => event === 'queued');
  });
  return events;
}

function spyOnOpenedPaths() {
  const spy = spyOnFs('openSync');
  return (pattern: RegExp) => spy.mock.calls.filter(([path]) => pattern.test(String(path))).length;
}

test('a claim takes the task that a scan of every file selects', async () => {
  const fixture = createInProcessQueue({ 'tmuxq.yaml': TEAM });
  const files = fc.uniqueArray(fc.tuple(queuedPath, taskText), { minLength: 6, selector: ([path]) => path.slice(-4) });
  let claimCount = 0;
  const property = fc.asyncProperty(files, fc.constantFrom('build-1', 'review'), async (entries, agent) => {
    fixture.resetQueue();
    fixture.writeFiles({ 'done/finished.md': 'Old\n', 'done/failed/failed.md': 'Old\n' });
    for (const [path, text] of entries) fixture.renameIntoQueue(path, text);
    for (;;) {
      const queue = fixture.loadQueue();
      const expected = selectNextTask(await scanAndReconcile(queue), getAgentRouting(queue, agent));
      expect((await fixture.claimNextTask(agent))?.id).toBe(expected?.id);
      if (!expected) return;
      claimCount += 1;
      fixture.renameFile(`active/${agent}/${expected.id}.md`, `done/${expected.id}.md`);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
  expect(claimCount).toBeGreaterThan(60);
});

test('watcher events alone keep a snapshot equal to a new scan', async () => {
  const fixture = createInProcessQueue({ 'tmuxq.yaml': TEAM });
  const queue = fixture.loadQueue();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  stopRescanTimers();
  void runWatchLoop(queue, stop.signal, async () => undefined, { isWorker: true });
  const describeScan = (context) => {
    const { tasks, editedPaths, ignoredFiles, finishedDependencies } = scanQueue(context);
    const rows = tasks.map(({ path, metadata, parseError }) => JSON.stringify([path, metadata, parseError]));
    return [rows, [...editedPaths], ignoredFiles.map(({ path }) => path), [...finishedDependencies.keys()]].map(
      (each) => each.sort(),
    );
  };
  const ifPresent = (path: string, change: () => void) => fixture.hasFile(path) && change();
  const changes = {
    write: (path: string, text: string) => fixture.writeFiles({ [path]: text }),
    renameIn: (path: string, text: string) => fixture.renameIntoQueue(path, text),
    remove: (path: string) => fs.rmSync(fixture.resolvePath(path), { force: true }),
    readdress: (path: string) => ifPresent(path, () => fixture.renameFile(path, `queue/${path.slice(-4)}`)),
    openInEditor: (path: string) => fixture.writeFiles({ [path.replace(/(\w\.md)$/, '.$1.swp')]: '' }),
    misname: (path: string) => ifPresent(path, () => fixture.renameFile(path, `${path}.txt`)),
    removeDirectory: () => fs.rmSync(fixture.resolvePath('queue/review'), { recursive: true, force: true }),
  };
  const step = fc.tuple(
    fc.constantFrom(...Object.values(changes), changes.write, changes.renameIn),
    queuedPath,
    taskText,
  );
  for (const [change, path, text] of await fc.sample(step, { seed: 1, numRuns: 150 })) {
    change(path, text);
    await fixture.waitUntil(() => isDeepStrictEqual(describeScan(queue), describeScan(fixture.loadQueue())));
  }
  expect(scanQueue(queue).tasks.length).toBeGreaterThan(5);
});

test('without events, the timer finds an arrival and then an edit in place', () => {
  const fixture = createBacklog(1);
  const { advanceClock } = stopRescanTimers();
  const queue = loadWithSilentWatcher(fixture);
  const listTitles = () => scanQueue(queue).tasks.map(({ metadata }) => metadata.title);
  expect(listTitles()).toEqual(['Task']);
  fixture.renameIntoQueue('queue/new.md', 'New\n');
  expect(listTitles()).toEqual(['Task']);
  advanceClock(5001);
  expect(listTitles()).toEqual(['Task', 'New']);
  fixture.writeFiles({ 'queue/new.md': 'Edited\n' });
  advanceClock(30_001);
  expect(listTitles()).toEqual(['Task', 'Edited']);
});

test('a task that returns from active/ is not missed before its event arrives', async () => {
  const fixture = createBacklog(1);
  await fixture.claimNextTask('build-1');
  stopRescanTimers();
  const queue = loadWithSilentWatcher(fixture);
  scanQueue(queue);
  fixture.renameFile('active/build-1/t0.md', 'queue/t0.md');
  expect(scanQueue(queue).tasks.map(({ location }) => location.directory)).toEqual(['queue']);
});

test.each([
  ['its dependency has failed since', (fixture) => fixture.renameFile('done/x.md', 'done/failed/x.md')],
  ['its dependency was requeued', (fixture) => fixture.renameFile('done/x.md', 'queue/review/x.md')],
  ['a new task took the id of its dependency', (fixture) => fixture.writeFiles({ 'queue/review/x.md': 'New\n' })],
  ['it has a new address', (fixture) => fixture.writeFiles({ 'queue/t0.md': withFrontMatter('to: review') })],
])('a stale view does not claim a task after %s', async (_, change) => {
  const fixture = createBacklog(1, 'after: x');
  fixture.writeFiles({ 'done/x.md': 'Old\n', 'done/failed/.keep': '', 'queue/review/.keep': '' });
  stopRescanTimers();
  const queue = loadWithSilentWatcher(fixture);
  expect(selectNextTask(scanQueue(queue), getAgentRouting(queue, 'build-1'))?.id).toBe('t0');
  change(fixture);
  expect(await claimNextTask(queue, 'build-1')).toBeUndefined();
});

test('claims from a watched backlog read each waiting task and each finished dependency once', async () => {
  const fixture = createBacklog(200);
  const finishedIds = Array.from({ length: 50 }, (_, index) => `part${index}`);
  for (const id of finishedIds) fixture.writeFiles({ [`done/${id}.md`]: 'Old\n' });
  fixture.renameIntoQueue('queue/sum.md', withFrontMatter(`priority: urgent\nafter: [${finishedIds}, t199]`));
  const queue = loadWithSilentWatcher(fixture);
  const countOpens = spyOnOpenedPaths();
  for (let index = 0; index < 20; index++) {
    scanQueue(queue);
    expect((await claimNextTask(queue, 'build-1')).id).toBe(`t${index}`);
    completeTask(queue, { agent: 'build-1', task: `t${index}` });
  }
  expect([countOpens(/queue\/t1\d\d\.md$/), countOpens(/done\/part/)]).toEqual([100, 50]);
});

test('a claim goes past many tasks that cannot run', async () => {
  const fixture = createBacklog(40, 'after: failed');
  fixture.writeFiles({ 'done/failed/failed.md': 'Old\n' });
  fixture.renameIntoQueue('queue/last.md', withFrontMatter('priority: low'));
  expect((await fixture.claimNextTask('build-1')).id).toBe('last');
});

test('an agent that asks for a task releases the worktree of one at the end of the backlog', async () => {
  const fixture = createBacklog(10);
  const trail = [
    { event: 'added' },
    { event: 'claimed', agent: 'build-1', from: 'queue', step: 1 },
    { event: 'note', kind: 'worktree', agent: 'build-1' },
  ];
  fixture.renameIntoQueue(
    'queue/taken.md',
    withFrontMatter('priority: low\nworktree: true') + trail.map(formatEntry).join(''),
  );
  fixture.writeFiles({
    'active/build-1/.delivery.json': '{"task":"taken"}',
    'active/build-1/.turn.json': '{"event":"prompted"}',
  });
  expect((await fixture.claimNextTask('build-1')).id).toBe('t0');
  expect(fixture.readFile('queue/taken.md')).toContain('kind=released');
});

test("the library's `get` explains a wait as `list` does, and reads no unrelated task", () => {
  const fixture = createBacklog(20);
  const keysById = { a: 'after: b', b: 'after: a', c: 'after: [t3, finished]', d: 'after: failed' };
  for (const [id, keys] of Object.entries(keysById)) fixture.renameIntoQueue(`queue/${id}.md`, withFrontMatter(keys));
  fixture.writeFiles({ 'done/finished.md': 'Old\n', 'done/failed/failed.md': 'Old\n' });
  const library = openQueue(fixture.root);
  const expected = library.list('queued').filter(({ id }) => id in keysById);
  const countOpens = spyOnOpenedPaths();
  expect(expected.map(({ id }) => library.get(id))).toEqual(expected);
  expect([expected.length, countOpens(/queue\/t(?!3\.)/)]).toEqual([4, 0]);
});

test('a worker with a backlog runs next the urgent task that its command added', async () => {
  const fixture = createBacklog(1500);
  const script = `echo "$TMUXQ_ID" >> ../ran
    [ "$TMUXQ_ID" != t30 ] || { printf -- '---\\npriority: urgent\\n---\\nNow\\n' > new; touch -t 202001010000 new; mv new queue/urgent.md; }`;
  fixture.run('work', '--agent', 'w', '--', 'sh', '-c', script);
  await fixture.waitForFile('done/t32.md');
  expect(fixture.readFile('../ran')).toContain('t29\nt30\nurgent\nt31\n');
});

test('a task that another host claimed and finished does not seem queued again', () => {
  const fixture = createBacklog(1);
  stopRescanTimers();
  const queue = loadWithSilentWatcher(fixture);
  const listStates = () => scanQueue(queue).tasks.map(({ location }) => location.state);
  expect(listStates()).toEqual(['queued']);
  fs.mkdirSync(fixture.resolvePath('active/a'));
  fixture.renameFile('queue/t0.md', 'active/a/t0.md');
  expect(listStates()).toEqual(['active']);
  fixture.renameFile('active/a/t0.md', 'done/t0.md');
  expect(listStates()).toEqual([]);
});

test('a task that finishes just before `wait` is aborted counts as finished', async () => {
  const fixture = createBacklog(1);
  const stop = new AbortController();
  const waited = openQueue(fixture.root).wait(['t0'], { signal: stop.signal });
  await new Promise(setImmediate);
  fixture.renameFile('queue/t0.md', 'done/t0.md');
  stop.abort();
  expect(await waited).toMatchObject({ ok: true, aborted: false });
});

test('claims of tasks with aliases read each finished file once', async () => {
  const fixture = createBacklog(0);
  for (let index = 0; index < 10; index++) {
    fixture.writeFiles({
      [`done/old${index}.md`]: withFrontMatter(`id: K-${index}`),
      [`done/plain${index}.md`]: 'Old\n',
    });
    fixture.renameIntoQueue(`queue/t${index}.md`, withFrontMatter(`after: K-${index}`));
  }
  const queue = loadWithSilentWatcher(fixture);
  const countOpens = spyOnOpenedPaths();
  for (let index = 0; index < 10; index++)
    completeTask(queue, { agent: 'build-1', task: (await claimNextTask(queue, 'build-1')).id });
  expect(countOpens(/done\/plain/)).toBe(10);
});

test('`events` has each ending of a burst once, and follows active/ again after it', async () => {
  const fixture = createBacklog(600);
  const events = await collectEvents(fixture);
  const listIds = (state: string) => events.filter(({ event }) => event === state).map(({ task }) => task);
  fixture.run('work', '--agent', 'w', '--', 'true');
  await fixture.waitUntil(() => listIds('done').length >= 600, 80_000);
  fixture.writeFiles({ 'active/other/last.md': 'Last\n' });
  await fixture.waitUntil(() => listIds('active').includes('last'));
  expect([listIds('done').length, new Set(listIds('done')).size]).toEqual([600, 600]);
});

test('`events` repeats no state of a task that a scan misses between two renames', async () => {
  const fixture = createInProcessQueue({ 'tmuxq.yaml': TEAM, 'queue/review/.keep': '', 'active/review/.keep': '' });
  const events = await collectEvents(fixture);
  const listStates = () => events.filter(({ task }) => task === 't').map(({ event }) => event);
  fixture.renameIntoQueue('queue/t.md', withFrontMatter('to: build\nthen: review'));
  await fixture.claimNextTask('build-1');
  await fixture.waitUntil(() => listStates().includes('active'));

  // Each runs just before the scan lists its directory.
  const moves = [
    ['active/build-1', () => completeTask(fixture.loadQueue(), { agent: 'build-1', task: 't' })],
    ['queue/review', () => fixture.renameFile('queue/review/t.md', 'active/review/t.md')],
  ];
  const { readdirSync } = fs;
  spyOnFs('readdirSync').mockImplementation((path, options) => {
    if (options && path === fixture.resolvePath(moves[0]?.[0] ?? 'none')) moves.shift()[1]();
    return readdirSync(path, options);
  });
  fixture.writeFiles({ 'active/review/.turn.json': '{}' });
  await fixture.waitUntil(() => moves.length === 0);
  await fixture.claimNextTask('review');
  await fixture.waitUntil(() => listStates().filter((state) => state === 'active').length > 1);
  completeTask(fixture.loadQueue(), { agent: 'review', task: 't' });
  await fixture.waitUntil(() => listStates().includes('done'));
  expect(listStates()).toEqual(['queued', 'active', 'queued', 'active', 'done']);
});
