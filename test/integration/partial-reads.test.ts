// The commands that read only a part of the queue, or ask git less, must give the answers of a full read.
import { expect, test } from 'vitest';
import { listMergeableTasks } from '../../src/merge/merge.ts';
import { formatEntry } from '../../src/task/trail.ts';
import { createMergeFixture } from '../support/merge.ts';
import { createInProcessQueue, TEAM, withFrontMatter } from '../support/queue.ts';
import { TMUXQ } from '../support/root.ts';

test('show --json gives each task the wait reason that ls gives it', async () => {
  const { runJson } = createInProcessQueue({
    'tmuxq.yaml': TEAM,
    'queue/free.md': 'Free\n',
    'queue/chained.md': withFrontMatter('after: [free, finished]'),
    'queue/cycle-1.md': withFrontMatter('after: cycle-2'),
    'queue/cycle-2.md': withFrontMatter('after: cycle-3'),
    'queue/cycle-3.md': withFrontMatter('after: cycle-1'),
    'queue/by-alias.md': withFrontMatter('dependencies: [task-7]'),
    'queue/external.md': withFrontMatter('id: task-7'),
    'done/finished.md': 'Finished\n',
  });
  const listed = await runJson('ls');
  expect(listed).toHaveLength(8);
  for (const { id, waiting } of listed) expect(await runJson('show', id)).toMatchObject([{ id, waiting }]);
});

test('log lists a started task that is back in the queue, and no other queued one', async () => {
  const fixture = createInProcessQueue({ 'queue/started.md': 'Started\n' });
  await fixture.runExpectingSuccess('rescan', '--agent', 'a');
  await fixture.runExpectingSuccess('requeue', 'started');
  await fixture.runExpectingSuccess('add', 'Added');
  expect(await fixture.runJson('log')).toMatchObject([{ id: 'started', state: 'queued' }]);
});

test('merge --all finds a task at the merge step by its directory, its address or its trail', () => {
  const claim = { event: 'claimed', agent: 'a', step: 1, from: 'queue', steps: '*,merge', worktree: 'false' } as const;
  const done = { event: 'done', agent: 'a', step: 1, next: 2, from: 'active/a', into: 'queue/merge' } as const;
  const { loadQueue } = createInProcessQueue({
    'queue/merge/by-directory.md': 'Moved\n',
    'queue/by-address.md': withFrontMatter('to: merge'),
    'queue/merge/by-trail.md': `Built\n${formatEntry(claim)}${formatEntry(done)}`,
    'queue/merge/invalid.md': withFrontMatter('timeout: soon'),
    'queue/other.md': 'Other\n',
  });
  const ids = listMergeableTasks(loadQueue()).map(({ id }) => id);
  expect(ids.sort()).toEqual(['by-address', 'by-directory', 'by-trail']);
});

test('pause --all includes the agents that the team file does not name', async () => {
  const fixture = createInProcessQueue({
    'tmuxq.yaml': TEAM,
    'queue/waiting.md': 'Waiting\n',
    'active/review/held.md': withFrontMatter('after: waiting'),
    'active/extra/.agent.json': '{}',
  });
  const { stderr } = await fixture.run('pause', '--all');
  expect(stderr.match(/^\S+/gm)).toEqual(['build-1', 'build-2', 'review', 'test', 'extra']);
});

test('a branch belongs to the unfinished task with its id, and not to a finished one', async () => {
  const fixture = await createMergeFixture();
  await fixture.buildTask('a');
  await fixture.runExpectingSuccess('wait', 'a');
  expect(await fixture.runJson('ls', 'unmerged')).toMatchObject([{ id: 'a' }]);
  await fixture.runShell('mkdir queue/review; cp done/a.md queue/review/');
  expect(await fixture.runJson('ls', 'unmerged')).toEqual([]);
});

test('a merged branch is recognised with a git that cannot run merge-tree', async () => {
  const fixture = await createMergeFixture();
  for (const id of ['a', 'b']) await fixture.buildTask(id);
  await fixture.runExpectingSuccess('wait', 'a', 'b');
  await fixture.runShell(`git merge -q --no-ff -m Merge tmuxq/a
    printf '#!/bin/sh\\ncase "$*" in *" merge-tree "*) exit 129;; *) exec %s "$@";; esac' "$(command -v git)" > ../bin/git
    chmod +x ../bin/git`);
  expect(await fixture.runJson('ls', 'unmerged')).toMatchObject([{ id: 'b' }]);
});

test("a listing saves git's answers, and the next one compares no commits", async () => {
  const fixture = await createMergeFixture();
  for (const id of ['a', 'b']) await fixture.buildTask(id);
  await fixture.runExpectingSuccess('wait', 'a', 'b');
  await fixture.runShell('git commit -q --allow-empty -m Later');
  const { unmerged } = await fixture.runJson('status');
  expect(unmerged).toMatchObject(['a', 'b'].map((id) => ({ id, insertions: 1 })));
  await fixture.runShell(
    `printf '#!/bin/sh\\necho "$*" >> "$HOME/log"; exec %s "$@"' "$(command -v git)" > ../bin/git; chmod +x ../bin/git`,
  );
  expect(await fixture.runJson('status')).toMatchObject({ unmerged });
  expect(fixture.readLog()).toEqual([expect.stringContaining('for-each-ref')]);
});

test('a broken branch hides no unmerged task', async () => {
  const fixture = await createMergeFixture();
  await fixture.buildTask('t');
  await fixture.runExpectingSuccess('wait', 't');
  fixture.writeFiles({ '.git/refs/heads/broken': `${'1'.repeat(40)}\n` });
  expect(await fixture.runJson('ls', 'unmerged')).toMatchObject([{ id: 't', merged: false }]);
});

test.each(['requeue', 'cancel'])('%s works from a deleted working directory', async (command) => {
  const fixture = await createMergeFixture();
  await fixture.runExpectingSuccess('add', 'Fix it', '--id', 't');
  await fixture.runAsAgent('build', 'rescan');
  await fixture.runShell(
    `mkdir gone; cd gone; rmdir ../gone; '${process.execPath}' '${TMUXQ}' ${command} t --root '${fixture.root}'`,
  );
  expect(fixture.hasFile('active/build/t.md')).toBe(false);
});
