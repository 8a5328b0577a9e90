// `edit`, several ids at once, `--json` on `show` and `wait`, and pausing several agents.
import { expect, test } from 'vitest';
import { loadQueue } from '../../src/queue/context.ts';
import { sweepFinishedTasks } from '../../src/status/finished-tasks.ts';
import { DigestSet } from '../../src/system/digest-set.ts';
import { createTestRoot } from '../support/root.ts';

/** An editor that appends a line, and returns only once `$HOME/release` exists. */
const EDITOR =
  '#!/bin/sh\necho More >> "$1"; touch "$HOME/opened"; until [ -e "$HOME/release" ]; do sleep 0.05; done\n';
const WITH_EDITOR = { env: { EDITOR: './editor' } };

test('edit changes only the given keys, keeps the trail, and refuses what would have no effect', async () => {
  const fixture = createTestRoot();
  await fixture.runExpectingSuccess('add', '-', '--id', 'fix', {
    input: '---\npriority: low\nowner: Zoë # kept\n---\nFix\n',
  });
  await fixture.runExpectingSuccess('rescan', '--agent', 'a');
  expect(await fixture.run('edit', 'fix', '--priority', 'high')).toMatchObject({ exitCode: 1 });
  await fixture.runExpectingSuccess('block', 'fix', '-m', 'Why?', '--agent', 'a');
  const before = fixture.readFile('active/a/blocked/fix.md');
  expect((await fixture.run('edit', 'fix', '--priority', 'soon')).exitCode).toBe(2);
  expect((await fixture.run('edit', 'fix', '--to', 'b')).stderr).toContain('tmuxq requeue fix --to b');
  await fixture.runExpectingSuccess('edit', 'fix', '--priority', 'urgent');
  expect(fixture.readFile('active/a/blocked/fix.md')).toBe(before.replace('priority: low', 'priority: urgent'));
});

test('a task is not claimed while edit runs, and is again once that process has ended', async () => {
  const fixture = createTestRoot({ 'queue/fix.md': 'Fix\n', editor: EDITOR });
  const editing = fixture.run('edit', 'fix', { env: { ...WITH_EDITOR.env, TMPDIR: fixture.directory } });
  await fixture.waitForFile('../home/opened');
  expect((await fixture.run('rescan', '--agent', 'a')).exitCode).toBe(1);
  editing.kill('SIGKILL');
  fixture.writeFiles({ '../home/release': '' });
  await editing;
  await fixture.runExpectingSuccess('edit', 'fix', WITH_EDITOR);
  await fixture.runExpectingSuccess('rescan', '--agent', 'a');
  expect(fixture.readFile('active/a/fix.md')).toMatch(/^Fix\nMore\n\n\[tmuxq/);
});

test('an edit of a task that was moved meanwhile keeps the text, and does not create the task again', async () => {
  const fixture = createTestRoot({ 'queue/fix.md': 'Fix\n', editor: EDITOR });
  const editing = fixture.run('edit', 'fix', { env: { ...WITH_EDITOR.env, TMPDIR: fixture.directory } });
  await fixture.waitForFile('../home/opened');
  await fixture.runExpectingSuccess('cancel', 'fix');
  fixture.writeFiles({ '../home/release': '' });
  const { exitCode, stderr } = await editing;
  expect([exitCode, fixture.listTaskFiles()]).toEqual([1, ['done/canceled/fix.md']]);
  expect(fixture.readFile(/kept, in (.*)/.exec(stderr)[1])).toBe('Fix\nMore\n');
});

test('cancel, requeue and show take several ids, and show and wait print JSON', async () => {
  const fixture = createTestRoot({ 'queue/a.md': 'First\n', 'queue/b.md': 'Second\n', 'done/c.md': 'Third\n' });
  expect((await fixture.run('cancel', 'a', 'typo')).exitCode).toBe(2);
  expect(fixture.hasFile('queue/a.md')).toBe(true);
  expect((await fixture.run('cancel', 'a', 'c', 'b', '-m', '-', { input: 'One\nTwo' })).exitCode).toBe(1);
  expect(await fixture.runJson('show', 'a', 'b')).toMatchObject([
    { id: 'a', state: 'canceled', result: 'One\nTwo', text: expect.stringMatching(/^First\n/) },
    { id: 'b', state: 'canceled', result: 'One\nTwo' },
  ]);
  const waited = await fixture.run('wait', 'a', 'c', '--json');
  expect([waited.exitCode, JSON.parse(waited.stdout)]).toMatchObject([
    1,
    { ok: false, tasks: [{ id: 'a' }, { id: 'c' }] },
  ]);
  await fixture.runExpectingSuccess('requeue', 'a', 'b');
  expect(await fixture.runExpectingSuccess('show', 'a', 'b', '--path')).toBe(
    `${fixture.root}/queue/a.md\n${fixture.root}/queue/b.md`,
  );
});

test('pause and resume take a role or --all', async () => {
  const fixture = createTestRoot({
    'tmuxq.yaml': 'agents: { build: { cli: claude, count: 2 }, review: { cli: codex } }',
  });
  const listPaused = () =>
    ['build-1', 'build-2', 'review'].filter((name) => fixture.hasFile(`active/${name}/.paused.json`));
  expect((await fixture.run('pause')).exitCode).toBe(2);
  await fixture.runExpectingSuccess('pause', '--all');
  expect(listPaused()).toEqual(['build-1', 'build-2', 'review']);
  await fixture.runExpectingSuccess('resume', 'build');
  expect(listPaused()).toEqual(['review']);
});

test("edit --after replaces other tools' dependency keys, and can clear them", async () => {
  const fixture = createTestRoot({ 'queue/t.md': '---\ndependencies: [old]\n---\nFix\n' });
  const getWaiting = async () => (await fixture.runJson('ls'))[0].waiting;
  expect((await fixture.run('edit', 't', '--after', 't')).exitCode).toBe(2);
  expect((await fixture.run('edit', 't', '--after', 'new')).stderr).toContain('no task has the id new');
  expect(await getWaiting()).toBe('after new, which is missing');
  await fixture.runExpectingSuccess('edit', 't', '--after', '');
  expect(await getWaiting()).toBe('waits for a free agent');
});

test('an aborted sweep of done/ gives no result', async () => {
  const queue = loadQueue(createTestRoot({ 'done/t.md': 'Done\n' }).root);
  const sweep = (signal?: AbortSignal) =>
    sweepFinishedTasks(queue, new DigestSet(`${queue.root}/active/.digests`), undefined, signal);
  expect([(await sweep()).length, await sweep(AbortSignal.abort())]).toEqual([1, undefined]);
});

test('SIGTERM ends edit and its editor, and saves nothing', async () => {
  const editor = `#!/bin/sh
    trap 'touch stopped; exit 0' TERM; echo Changed > "$1"; touch opened; while sleep 0.05; do :; done`;
  const fixture = createTestRoot({ 'queue/fix.md': 'Fix\n', editor });
  // Without `exec`, dash stays between tmuxq and the editor, and gets the signal in its place.
  const editing = fixture.run('edit', 'fix', { env: { EDITOR: 'exec ./editor', TMPDIR: fixture.directory } });
  await fixture.waitForFile('opened');
  editing.kill('SIGTERM');
  await fixture.waitForFile('stopped');
  expect([(await editing).signal, fixture.readFile('queue/fix.md')]).toEqual(['SIGTERM', 'Fix\n']);
});
