import { once } from 'node:events';
import fs from 'node:fs';
import { expect, test } from 'vitest';
import { withFrontMatter } from '../support/queue.ts';
import { createTestRoot, type TestRoot } from '../support/root.ts';

const startWorker = (fixture: TestRoot, script: string, options = {}) =>
  fixture.run('work', '--agent', 'w', '--', 'sh', '-c', script, options);
const getResult = (fixture: TestRoot, id: string) => fixture.runExpectingSuccess('show', id, '--result');

/** A command and its child process, which both ignore SIGTERM, SIGINT and SIGHUP. */
const SIGNAL_IGNORING_SCRIPT = 'trap "" TERM INT HUP; sleep 600 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait';

async function waitForProcessesToExit(fixture: TestRoot): Promise<void> {
  const pids = fixture.readFile('pids').trim().split(' ');
  expect(pids).toHaveLength(2);
  // A zombie has ended, whether or not anything reaps it.
  await fixture.waitUntil(
    async () => !/^[^Z]/m.test((await fixture.spawn('ps', ['-o', 'stat=', '-p', pids.join()])).stdout),
  );
}

test('the task is on stdin and in $TMUXQ_TASK, the output is the result, and the status the outcome', async () => {
  const fixture = createTestRoot({ 'queue/good.md': 'Good\n', 'queue/bad.md': 'Bad\n' });
  startWorker(fixture, 'read -r line; echo "$line $TMUXQ_TASK"; echo noise >&2; [ "$line" = Good ] || exit 3');
  await fixture.waitForFile('done/good.md');
  await fixture.waitForFile('done/failed/bad.md');
  expect(await getResult(fixture, 'good')).toBe(`Good ${fixture.resolvePath('active/w/good.md')}`);
  expect(await getResult(fixture, 'bad')).toMatch(/^The command ended with status 3: .*\n\n[\s\S]*noise/);
});

test.each([
  ['SIGTERM', 143],
  ['SIGINT', 130],
  ['SIGHUP', 129],
])('%s is passed on, and the task stays held', async (signal, status) => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  const worker = startWorker(
    fixture,
    `trap 'touch got; exit' ${signal.slice(3)}; touch started; while :; do sleep 1 & wait; done`,
  );
  await fixture.waitForFile('started');
  worker.kill(signal);
  expect((await worker).exitCode).toBe(status);
  expect([fixture.hasFile('got'), fixture.listTaskFiles()]).toEqual([true, ['active/w/t.md']]);
});

test.each(['SIGTERM', 'SIGKILL'])('%s leaves no child behind, and a restart resumes the held task', async (signal) => {
  const fixture = createTestRoot({ 'queue/held.md': 'Held\n' });
  const worker = startWorker(fixture, SIGNAL_IGNORING_SCRIPT);
  await fixture.waitForFile('pids');
  process.kill(worker.pid, signal);
  await worker;
  await waitForProcessesToExit(fixture);
  fixture.writeFiles({ 'queue/urgent.md': withFrontMatter('priority: urgent') });
  startWorker(fixture, 'basename "$TMUXQ_TASK" >> order');
  await fixture.waitForFile('done/urgent.md');
  expect(fixture.readFile('order')).toBe('held.md\nurgent.md\n');
});

test('a worker that slept through a long command keeps its name, and a second one waits for it to end', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  const first = startWorker(fixture, 'touch started; exec sleep 600');
  await fixture.waitForFile('started');
  const heartbeat = fixture.resolvePath('active/w/.running.json');
  fs.utimesSync(heartbeat, 1, 1);
  await fixture.waitUntil(() => fs.statSync(heartbeat).mtimeMs > 1000);
  const second = startWorker(fixture, 'echo Second');
  expect(String(await once(second.stdout, 'data'))).toContain('another process works as w');
  expect(fixture.listTaskFiles()).toEqual(['active/w/t.md']);
  first.kill('SIGTERM');
  await fixture.waitForFile('done/t.md');
  expect(await getResult(fixture, 't')).toBe('Second');
});

test('a command that kills the worker in its first instant is not left behind either', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  await startWorker(fixture, 'echo $$ $PPID > pids; kill -9 $PPID; exec sleep 600');
  await waitForProcessesToExit(fixture);
  expect(fixture.listTaskFiles()).toEqual(['active/w/t.md']);
});

test('what a finished command left running is ended', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  startWorker(fixture, 'sleep 600 & echo $$ $! > pids');
  await fixture.waitForFile('done/t.md');
  await waitForProcessesToExit(fixture);
});

test('a command may ignore a large stdin and flood stdout', async () => {
  const text = `Big\n${'log line\n'.repeat(1_200_000)}`;
  const fixture = createTestRoot({ 'queue/t.md': text });
  startWorker(fixture, 'echo first; yes flood | head -c 200000000; echo last');
  await fixture.waitForFile('done/t.md');
  const added = fixture.readFile('done/t.md').slice(text.length);
  expect(added.length).toBeLessThan(2_000_000);
  expect(added).toMatch(/> first\n[\s\S]*bytes of output left out[\s\S]*last\n/);
});

test('a cwd outside the directory of a run agent, or no directory at all, fails that task only', async () => {
  const bad = { up: '..', absolute: '/', link: 'out', missing: 'none', file: 'sub/f', loop: 'loop', nul: '"a\\0b"' };
  const fixture = createTestRoot({ 'sub/f': '', 'queue/inside.md': withFrontMatter('cwd: sub\npriority: low') });
  fs.symlinkSync(fixture.home, fixture.resolvePath('out'));
  fs.symlinkSync('loop', fixture.resolvePath('loop'));
  for (const [id, cwd] of Object.entries(bad))
    fixture.writeFiles({ [`queue/${id}.md`]: withFrontMatter(`cwd: ${cwd}`) });
  startWorker(fixture, 'pwd >> "$TMUXQ_ROOT/ran"');
  await fixture.waitUntil(() => fixture.listTaskFiles().filter((file) => file.startsWith('done/')).length === 8);
  expect(fixture.readFile('ran')).toBe(`${fixture.resolvePath('sub')}\n`);
  for (const id of Object.keys(bad)) expect(fixture.readFile(`done/failed/${id}.md`)).toContain('Not run: its cwd');
});

test('a mistyped command stops the worker, and fails no task', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  const { exitCode, stderr } = await fixture.run('work', '--agent', 'w', '--', 'no-such-program');
  expect([exitCode, fixture.listTaskFiles()]).toEqual([2, ['active/w/t.md']]);
  expect(stderr).toMatch(/^tmuxq: cannot run no-such-program.*$/);
});

test('if the task is moved away meanwhile, the output is kept and the worker goes on', async () => {
  const fixture = createTestRoot({
    'queue/a.md': withFrontMatter('priority: high'),
    'queue/b.md': 'Next\n',
    'done/canceled/.keep': '',
  });
  startWorker(fixture, 'case $TMUXQ_TASK in */a.md) mv "$TMUXQ_TASK" done/canceled/; echo precious;; esac');
  await fixture.waitForFile('done/b.md');
  const [late, ...rest] = fixture.listTaskFiles();
  expect([fixture.readFile(late), rest]).toEqual(['precious\n', ['done/b.md', 'done/canceled/a.md']]);
});

test('a failing later step rejects, and the third rejection blocks the task', async () => {
  const fixture = createTestRoot({ 'queue/t.md': withFrontMatter('to: build\nthen: w') });
  fixture.run('work', '--agent', 'build', '--', 'sh', '-c', 'echo built >> builds');
  startWorker(fixture, 'exit 1');
  await fixture.waitForFile('active/build/blocked/t.md');
  expect(fixture.readFile('builds')).toBe('built\n'.repeat(3));
});

test('twenty adds and eight workers at once: each task ends exactly once', async () => {
  const fixture = createTestRoot();
  for (let n = 0; n < 8; n++)
    fixture.run('work', '--agent', `w${n}`, '--', 'sh', '-c', 'basename "$TMUXQ_TASK" >> ran');
  const ids = await Promise.all(Array.from({ length: 20 }, () => fixture.runExpectingSuccess('add', 'The same title')));
  await fixture.waitUntil(() => ids.every((id) => fixture.hasFile(`done/${id}.md`)));
  const names = ids.map((id) => `${id}.md`).sort();
  expect(fixture.listTaskFiles()).toEqual(names.map((name) => `done/${name}`));
  expect(fixture.readFile('ran').trim().split('\n').sort()).toEqual(names);
});

test("a relative command that one task's directory lacks is found in the agent's", async () => {
  const fixture = createTestRoot({ 'check.sh': '#!/bin/sh\n', 'sub/file': '' });
  fixture.writeFiles({ 'queue/a.md': withFrontMatter('cwd: sub\npriority: high'), 'queue/b.md': 'Go\n' });
  fixture.run('work', '--agent', 'w', '--', './check.sh');
  await fixture.waitForFile('done/b.md');
  expect(fixture.listTaskFiles()).toEqual(['done/a.md', 'done/b.md']);
});

test('a running worker follows steps that the team file has gained, and keeps them while it is missing', async () => {
  const fixture = createTestRoot({ 'queue/first.md': 'Go\n' });
  startWorker(fixture, 'true');
  await fixture.waitForFile('done/first.md');
  fixture.writeFiles({ 'tmuxq.yaml': 'then: [review]\n', 'queue/second.md': 'Go\n' });
  await fixture.waitForFile('queue/review/second.md');
  fs.rmSync(fixture.resolvePath('tmuxq.yaml'));
  fixture.writeFiles({ 'queue/third.md': 'Go\n' });
  await fixture.waitForFile('queue/review/third.md');
});

test('a task that arrives during a command keeps its position when it is saved by rename', async () => {
  const fixture = createTestRoot({ 'queue/long.md': 'long\n' });
  startWorker(fixture, 'until [ -e gate ]; do sleep 0.02; done; echo "$TMUXQ_ID" >> log');
  await fixture.waitForFile('active/w/long.md');
  fixture.writeFiles({ 'queue/a.md': 'a\n', 'queue/b.md': 'b\n' });
  await fixture.waitUntil(
    () => fixture.hasFile('active/.order.json') && fixture.readFile('active/.order.json').includes('b/'),
  );
  fixture.writeFiles({ 'saved.tmp': 'a, edited\n' });
  fs.renameSync(fixture.resolvePath('saved.tmp'), fixture.resolvePath('queue/a.md'));
  fixture.writeFiles({ gate: '' });
  await fixture.runExpectingSuccess('wait', 'a', 'b');
  expect(fixture.readFile('log')).toBe('long\na\nb\n');
});

test('a task stays held if a stop signal reaches its command before the loop, as from a scheduler', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  const worker = startWorker(fixture, 'echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600');
  await fixture.waitForFile('pid');
  await fixture.waitForFile('active/w/.command.json');
  process.kill(Number(fixture.readFile('pid')), 'SIGTERM');
  // The loop removes this record once it has seen the command end.
  await fixture.waitUntil(() => !fixture.hasFile('active/w/.command.json'));
  worker.kill('SIGTERM');
  expect([(await worker).exitCode, fixture.listTaskFiles()]).toEqual([143, ['active/w/t.md']]);
});

test('a task fails if a signal ends its command alone', async () => {
  const fixture = createTestRoot({ 'queue/t.md': 'Task\n' });
  startWorker(fixture, 'kill $$');
  await fixture.waitForFile('done/failed/t.md');
  expect(await getResult(fixture, 't')).toBe('The command ended with status 143');
});
