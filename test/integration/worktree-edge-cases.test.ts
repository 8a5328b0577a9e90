// Worktrees that are the user's, tasks that are renamed or repeated, and conflicts that leave no state file.
import { expect, test } from 'vitest';
import which from 'which';
import { formatEntry } from '../../src/task/trail.ts';
import { withWorktreeLock } from '../../src/worktrees/repository.ts';
import { createHeldTask, createTestProject, createTestRepository, REVIEW_TEAM } from '../support/project.ts';

const DIVERGE = 'echo ours > app.txt; git commit -qam Ours; (cd ../..; echo theirs > app.txt; git commit -qam Theirs)';

test.each([
  ['no worktrees', '', 'done/auth.md'],
  ['worktrees', 'worktree: true', 'active/a/blocked/auth.md'],
])("in a team with %s, the user's own worktree under a task's id is left alone", async (_, team, expected) => {
  const fixture = await createTestRepository({ 'tmuxq.yaml': team });
  await fixture.runShell('git worktree add -q .worktrees/auth -b mine');
  await fixture.runExpectingSuccess('add', 'Fix it', '--id', 'auth');
  await fixture.run('rescan', '--agent', 'a');
  await fixture.run('done', 'auth', '--agent', 'a');
  await fixture.runExpectingSuccess('dispatch', '--once');
  expect(fixture.listTaskFiles()).toEqual([expected]);
  expect(await fixture.runShell('git branch --show-current', '.worktrees/auth')).toBe('mine');
});

test.each([
  'git merge main || git reset -q',
  'git merge --squash main || git commit -qam Work',
  'git diff main~ main | git apply --3way || git add -A',
])('the markers of `%s` return the task', async (script) => {
  const fixture = await createHeldTask();
  await fixture.runInWorktree(`${DIVERGE}; ${script}`);
  expect(await fixture.submit()).toBe('queue/build/t.md');
});

test('markers that an agent commits on purpose return the task only once', async () => {
  const fixture = await createHeldTask();
  await fixture.runInWorktree("printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' >> app.txt; git commit -qam Example");
  expect([await fixture.submit(), await fixture.submit()]).toEqual(['queue/build/t.md', 'active/review/t.md']);
});

test('a moved .env is committed, and a change that git is told to overlook is named', async () => {
  const fixture = await createHeldTask({ 'api/.env': 'A=1\n' });
  await fixture.runInWorktree('mv api web; git update-index --assume-unchanged app.txt; echo new > app.txt');
  await fixture.submit();
  expect(await fixture.runShell('git ls-tree -r --name-only tmuxq/t')).toBe('app.txt\ntmuxq.yaml\nweb/.env');
  expect(fixture.readFile('active/review/t.md')).toMatch(/Left out \(marked assume-unchanged.*app.txt/);
});

test.each([
  ['queue/review', ['rescan', '--agent', 'review'], REVIEW_TEAM],
  ['done', ['wait', 'login'], 'worktree: true'],
])('a task that is renamed in %s takes its worktree and branch along', async (directory, command, team) => {
  const fixture = await createHeldTask({ 'tmuxq.yaml': team });
  await fixture.runInWorktree('touch work');
  await fixture.runAsAgent('build', 'done', 't');
  fixture.renameFile(`${directory}/t.md`, `${directory}/login.md`);
  await fixture.runExpectingSuccess(...command);
  expect([await fixture.listChangedFiles('login'), fixture.hasFile('.worktrees/t')]).toEqual([['work'], false]);
});

test('the work of a done task is committed before a new task with its id gets the worktree', async () => {
  const fixture = await createHeldTask({ 'tmuxq.yaml': 'worktree: true' });
  await fixture.runInWorktree('touch work');
  await fixture.runAsAgent('build', 'done', 't');
  fixture.writeFiles({ 'queue/t.md': 'Another job\n' });
  await fixture.runAsAgent('build', 'rescan');
  expect(await fixture.listChangedFiles('t')).toEqual(['work']);
});

test('a signal that ends git leaves the task held, for the next process', async () => {
  const fixture = await createTestRepository({ 'tmuxq.yaml': 'worktree: true', 'queue/t.md': 'Fix it\n' });
  fixture.writeFiles({ '../interrupted/git': '#!/bin/sh\nkill -INT $$\n' });
  await fixture.run('rescan', '--agent', 'a', {
    env: { PATH: `${fixture.directory}/interrupted:${fixture.env.PATH}` },
  });
  expect(await fixture.runAsAgent('a', 'rescan')).toBe(fixture.resolvePath('active/a/t.md'));
});

test('a wait --all that times out leaves an earlier failure for the next', async () => {
  const fixture = createTestProject({ 'done/failed/a.md': 'Failed\n', 'queue/b.md': 'Waiting\n' });
  expect((await fixture.run('wait', '--all', '--timeout', '0.01')).exitCode).toBe(124);
  fixture.renameFile('queue/b.md', 'done/b.md');
  expect((await fixture.run('wait', '--all')).exitCode).toBe(1);
});

test('an unclaimed task for a default agent that is moved to done/ has skipped its review', async () => {
  const fixture = createTestProject({ 'tmuxq.yaml': REVIEW_TEAM });
  await fixture.runExpectingSuccess('add', 'Fix it', '--id', 't', '--to', 'build');
  fixture.renameFile('queue/t.md', 'done/t.md');
  expect(await fixture.run('wait', '--all')).toMatchObject({ exitCode: 1, stderr: 't is done: skipped review' });
});

test.each([
  (index) => `Fix GitHub issue 10${index} and add a test\n`,
  (index) => `---\ncwd: ${['api', 'web', 'cli'][index]}\n---\nUpdate the dependencies\n`,
])('jobs under one file name that differ in a number or a directory all run (%#)', async (getText) => {
  const fixture = createTestProject();
  for (const [index, agent] of ['a', 'b', 'c'].entries()) {
    fixture.writeFiles({ 'queue/job.md': getText(index) });
    expect(fixture.readFile(await fixture.runAsAgent(agent, 'rescan'))).toContain(getText(index));
  }
});

test('a worktree is created when git fails once after creating its branch', async () => {
  const fixture = await createTestRepository({ 'tmuxq.yaml': REVIEW_TEAM });
  // As when another process is halfway through adding a worktree.
  const git = `#!/bin/sh
    case "$*" in *'worktree add'*) if mkdir ~/failed 2>/dev/null; then
      '${which.sync('git')}' branch -f tmuxq/t main; echo 'fatal: failed to read x/commondir' >&2; exit 128
    fi ;; esac
    exec '${which.sync('git')}' "$@"`;
  fixture.writeFiles({ [`${fixture.bin}/git`]: git });
  await fixture.runExpectingSuccess('add', 'Fix it', '--id', 't');
  await fixture.runAsAgent('build', 'rescan');
  expect(['../home/failed', 'active/build/t.md', '.worktrees/t/app.txt'].map(fixture.hasFile)).toEqual([
    true,
    true,
    true,
  ]);
});

test('the timeout of wait holds while another process has the lock of the worktree', async () => {
  const fixture = await createHeldTask({ 'tmuxq.yaml': 'worktree: true\nagents: { build: { cli: claude } }\n' });
  await fixture.runAsAgent('build', 'done', 't');
  const { exitCode } = await withWorktreeLock(fixture.root, 't', () => fixture.run('wait', 't', '--timeout', '0.3'));
  expect(exitCode).toBe(124);
});

test('each wait --all fails while the work of a done task cannot be committed, and then commits it', async () => {
  const fixture = await createHeldTask({ 'tmuxq.yaml': 'worktree: true' });
  await fixture.runInWorktree('touch work');
  await fixture.runAsAgent('build', 'done', 't');
  fixture.writeFiles({ '../broken/git': '#!/bin/sh\necho fatal: no disk >&2; exit 128\n' });
  const env = { PATH: `${fixture.directory}/broken:${fixture.env.PATH}` };
  const failure = {
    exitCode: 1,
    stderr: expect.stringMatching(/^t is done: its work is not all on its branch.*no disk/),
  };
  expect(await fixture.run('wait', '--all', { env })).toMatchObject(failure);
  expect(await fixture.run('wait', '--all', { env })).toMatchObject(failure);
  await fixture.runExpectingSuccess('wait', '--all');
  expect(await fixture.listChangedFiles('t')).toEqual(['work']);
});

test("wait --all leaves the user's later work in a worktree that format 1 kept after its commit", async () => {
  const fixture = await createHeldTask({ 'tmuxq.yaml': 'worktree: true' });
  await fixture.runAsAgent('build', 'done', 't');
  const note = formatEntry({ event: 'note', kind: 'kept', id: 't', text: 'Its worktree stays: out/ is not committed' });
  fixture.writeFiles({ 'done/t.md': fixture.readFile('done/t.md') + note });
  await fixture.runInWorktree('touch scratch');
  await fixture.runExpectingSuccess('wait', '--all');
  expect(await fixture.runInWorktree('git status --porcelain')).toBe('?? scratch');
});

test('wait --all reports skipped steps once if the task has a worktree that no agent has had', async () => {
  const fixture = await createTestRepository({ 'tmuxq.yaml': REVIEW_TEAM });
  await fixture.runExpectingSuccess('add', 'Fix it', '--id', 't');
  await fixture.runShell('git worktree add -q .worktrees/t -b tmuxq/t; mv queue/t.md done/');
  expect(await fixture.run('wait', '--all')).toMatchObject({ exitCode: 1, stderr: 't is done: skipped review' });
  await fixture.runExpectingSuccess('wait', '--all');
});
