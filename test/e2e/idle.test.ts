// An idle dispatcher, board or `events` skips its passes, and must still notice each change at once.
import fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadQueue } from '../../src/queue/context.ts';
import { createSnapshotCollector } from '../../src/status/collect.ts';
import { IdleDetector } from '../../src/status/idle.ts';
import { createTestTeam, FAKE_PROMPT_AGENT } from '../support/team.ts';

/** Starts a team, and sets back the times of its files and its terminal as a minute without activity would. */
async function startIdleTeam(files = {}) {
  const fixture = createTestTeam({ a: FAKE_PROMPT_AGENT }, { files: { 'queue/b/.keep': '', ...files } });
  await fixture.runExpectingSuccess('up', '-d', '--no-dispatch');
  await fixture.waitForAgentState('a', 'ready');
  vi.stubEnv('TMUX', await fixture.runTmux('display', '-p', '#{socket_path},0,0'));
  onTestFinished(() => void vi.unstubAllEnvs());
  const queue = loadQueue(fixture.root);
  const collectSnapshot = createSnapshotCollector(queue);
  const [{ pane }] = (await collectSnapshot()).agents;
  const earlier = new Date(Date.now() - 60_000);
  for (const path of [pane.tty, 'tmuxq.yaml', 'queue', 'queue/b', 'active', 'active/a', 'done'])
    fs.utimesSync(fixture.resolvePath(path), earlier, earlier);
  const watchContext = { changeCount: 0, getChangeCount: () => watchContext.changeCount };
  const detector = new IdleDetector(queue);
  const takeSnapshot = () => detector.collectSnapshot(watchContext, collectSnapshot);
  await takeSnapshot();
  return { ...fixture, pane, watchContext, takeSnapshot, isUnchanged: () => detector.isUnchanged(watchContext) };
}

test.each([
  ['output in a pane', (team) => team.runTmux('send-keys', '-t', team.pane.id, 'x')],
  ['a crash', (team) => process.kill(team.pane.pid, 'SIGKILL')],
  ['a watcher event', (team) => (team.watchContext.changeCount += 1)],
  ['a task that no watcher saw', (team) => team.writeFiles({ 'queue/b/t.md': 'Go\n' })],
  ['a file in done/', (team) => team.writeFiles({ 'done/t.md': 'Go\n' })],
  ['an edit of the team file', (team) => fs.appendFileSync(team.resolvePath('tmuxq.yaml'), '\n')],
])('%s ends the idle period', async (_, change) => {
  const team = await startIdleTeam();
  expect(team.isUnchanged()).toBe(true);
  // So that the snapshot's maximum age cannot end it.
  const spy = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  onTestFinished(() => spy.mockRestore());
  await change(team);
  await team.waitUntil(() => !team.isUnchanged());
});

test('a team with recent output is not idle, since the next output may not show in a stat', async () => {
  const team = await startIdleTeam();
  fs.utimesSync(team.pane.tty, new Date(), new Date());
  await team.takeSnapshot();
  expect(team.isUnchanged()).toBe(false);
});

test('a team that holds a task is not idle', async () => {
  expect((await startIdleTeam({ 'active/a/t.md': 'Go\n' })).isUnchanged()).toBe(false);
});

test('a team is not idle just after a change, which may need a retry', async () => {
  const team = await startIdleTeam();
  team.watchContext.changeCount += 1;
  await team.takeSnapshot();
  expect(team.isUnchanged()).toBe(false);
});
