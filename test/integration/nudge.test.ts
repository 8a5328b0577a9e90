// The text of a nudge, and which of its commands Claude Code's hook allows.

import fs from 'node:fs';
import { expect, test } from 'vitest';
import { authorizeToolCall } from '../../src/adapters/claude-settings.ts';
import { claimNextTask } from '../../src/agents/assign.ts';
import { formatNudge, NUDGE_KINDS } from '../../src/agents/nudge.ts';
import { loadQueue } from '../../src/queue/context.ts';
import { createTestRoot } from '../support/root.ts';

const TEAM = 'agents: { a: { cli: claude, cwd: sub }, b: { cli: claude } }\n';

function createRoot(task: string) {
  const { root, runExpectingSuccess } = createTestRoot({ 'tmuxq.yaml': TEAM, 'queue/job.md': task, 'sub/file': '' });
  async function listNudges(agent: string, options = {}) {
    const queue = loadQueue(root);
    const held = await claimNextTask(queue, agent);
    return NUDGE_KINDS.map((kind) => formatNudge(queue, kind, held, { agent, ...options }));
  }
  return { root, runExpectingSuccess, listNudges };
}

function expectEach(nudges: string[], text: string) {
  for (const nudge of nudges) expect(nudge).toContain(text);
}

test('each kind of nudge states what happened since the agent last had the task', async () => {
  const { runExpectingSuccess, listNudges } = createRoot('---\nto: a\nthen: [b]\n---\nThe job\n');
  expectEach(await listNudges('a'), 'step a. Work on it');
  await runExpectingSuccess('block', 'job', '--agent', 'a', '-m', 'Which?');
  await runExpectingSuccess('answer', 'job', '-m', 'This one');
  expectEach(await listNudges('a'), 'see the answer in the file');
  await runExpectingSuccess('requeue', 'job', '-m', 'Try harder');
  expectEach(await listNudges('a'), 'It was requeued: see the note in the file');
  await runExpectingSuccess('done', 'job', '--agent', 'a', '-m', 'Built');
  expectEach(await listNudges('b'), 'step b. Here done approves');
  await runExpectingSuccess('reject', 'job', '--agent', 'b', '-m', 'Wrong');
  expectEach(await listNudges('a'), 'A reviewer rejected the work');
  await runExpectingSuccess('add', 'A part', '--id', 'part', '--to', 'b');
  await runExpectingSuccess('block', 'job', '--on', 'part', '--agent', 'a', '-m', 'Split');
  await listNudges('b');
  await runExpectingSuccess('done', 'part', '--agent', 'b', '-m', 'Built');
  expectEach(await listNudges('a'), 'The tasks that it waited for have ended');
  await runExpectingSuccess('handoff', 'job', 'c', '--agent', 'a', '-m', 'Yours');
  expectEach(await listNudges('c'), 'It was handed to you');
});

test('a rejection with no agent is named as work that tmuxq returned, and a worktree needs no commit', async () => {
  const { root } = createRoot('The job\n');
  const queue = loadQueue(root);
  const task = { ...(await claimNextTask(queue, 'a')), usesWorktree: true, lastTransition: { event: 'rejected' } };
  expect(formatNudge(queue, 'assign', task, { agent: 'a' })).toContain(
    `tmuxq returned the work: see the reason in the file. Work on it in '${root}/.worktrees/job/sub' - tmuxq commits for you.`,
  );
});

test('an empty .git directory above the root is no checkout', async () => {
  const { root } = createRoot('The job\n');
  fs.mkdirSync(`${root}/../.git`);
  const queue = loadQueue(root);
  const task = { ...(await claimNextTask(queue, 'a')), usesWorktree: true };
  expect(formatNudge(queue, 'assign', task, { agent: 'a' })).toContain(`'${root}/.worktrees/job/sub'`);
});

test.for([
  ['a', '', {}, "'ROOT/sub'"],
  ['a', '---\ncwd: "it\'s; here"\n---\n', {}, `'ROOT/sub/it'"'"'s; here'`],
  ['added', '', { startDirectory: '/elsewhere' }, "'/elsewhere'"],
  ['adopted', '', { isAdopted: true }, 'the directory that you started in'],
])('agent %s with front matter %j and options %j works in %s', async ([agent, frontMatter, options, expected]) => {
  const { root, listNudges } = createRoot(`${frontMatter}The job\n`);
  expectEach(await listNudges(agent, options), `Work on it in ${expected.replace('ROOT', root)}.`);
});

test.for([
  ["tmuxq done job -m '# Title\n`a` $(b) {c,d} it'\\''s'", true],
  ['tmuxq reject job -m "it\'s \\`a\\` and \\$5\n# Title"\n', true],
  [`tmuxq add 'it'"'"'s' --to=build`, true],
  ['tmuxq done job -m "$(date)"', false],
  ['tmuxq done job -m "`date`"', false],
  ['tmuxq done job -m "\\\\$HOME"', false],
  ["tmuxq done job -m $'a'", false],
  ["tmuxq done job -m 'a' && date", false],
  ["tmuxq done job -m 'a'; date", false],
  ["tmuxq done job -m 'a'\ndate", false],
  ["tmuxq done job -m \\'; date; \\'", false],
  ["tmuxq done job #'\ndate #'", false],
  ['tmuxq ls > file', false],
  ['tmuxq done job -m - < file', false],
  ['tmuxq work -- date', false],
  ['tmuxq doner job', false],
])("Claude's hook, given %j, allows it: %s", ([command, isAllowed]) => {
  const reply = authorizeToolCall({ hook_event_name: 'PreToolUse', tool_name: 'Bash', tool_input: { command } });
  expect(reply?.hookSpecificOutput.permissionDecision).toBe(isAllowed ? 'allow' : undefined);
});
