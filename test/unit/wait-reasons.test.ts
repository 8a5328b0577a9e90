import { expect, test } from 'vitest';
import { createChainExplainer, createWaitExplainer, needsUser } from '../../src/queue/wait-reasons.ts';
import { createAgent, createSnapshot, createTask } from '../support/tasks.ts';

const PATH = '/root/queue/t.md';
const QUEUED = createTask('queue');
const createDependent = (id, dependencyId) => createTask('queue', { id, metadata: { after: [dependencyId] } });
const createBlocked = (lastTransition) => createTask('active/review/blocked', { state: { lastTransition } });
const AFTER_X = createDependent('t', 'x');
const BLOCKED_ON_X = createBlocked({ event: 'blocked', on: ['x'] });
const createX = (directory) => createTask(directory, { id: 'x' });

test.each([
  ['free-agent', 'waits for a free agent', [QUEUED]],
  ['free-agent', 'waits for a free agent', [QUEUED], { agents: [] }],
  ['free-agent', 'waits for build', [createTask('queue/build')]],
  ['free-agent', 'waits for a free agent', [AFTER_X, createX('done')]],
  ['invalid', 'line 2: bad', [createTask('queue', { parseError: { line: 2, cause: 'bad' } })]],
  ['previous-holder', 'until review has stopped', [QUEUED], { previousHolders: new Map([[PATH, 'review']]) }],
  ['file-not-ready', 'empty', [createTask('queue', { isEmpty: true })]],
  ['file-not-ready', 'has the file open', [QUEUED], { editedPaths: new Set([PATH]) }],
  ['file-not-ready', 'same id', [QUEUED, createTask('active/review')]],
  ['duplicate', 'duplicate of x', [createTask('queue', { trail: [{ event: 'note', kind: 'duplicate', of: 'x' }] })]],
  ['unfinished-dependency', 'after x', [AFTER_X, createX('queue')]],
  ['dependency', 'after x, which failed', [AFTER_X, createX('done/failed')]],
  ['dependency', 'after x, which was canceled', [AFTER_X, createX('done/canceled')]],
  ['dependency', 'after x, which is missing', [AFTER_X]],
  ['dependency', 't → x → t', [AFTER_X, createDependent('x', 't')]],
  ['dependency', 't → x → t', [BLOCKED_ON_X, createDependent('x', 't')]],
  ['unfinished-dependency', 'after x', [AFTER_X, createDependent('x', 'x')]],
  ['unfinished-dependency', 'blocked on x', [BLOCKED_ON_X, createX('queue')]],
  ['dependency', 'blocked on x, which is missing', [BLOCKED_ON_X]],
  ['blocked', /^needs an answer: Which\?$/, [createBlocked({ event: 'blocked', text: 'Which?\nDetails' })]],
  ['blocked', 'rejected three times', [createBlocked({ event: 'rejected' })]],
  ['unroutable', 'no agent answers to qa', [createTask('queue/qa')]],
  ['unroutable', 'only review answers', [createTask('queue/review', { state: { step: 2, builder: 'review' } })]],
  ['unroutable', 'no agent may take it', [QUEUED], { agents: [createAgent('test', true)] }],
])('%s: %s (row %#)', (kind, message, tasks, fields) => {
  const reason = createWaitExplainer(createSnapshot(tasks, fields))(tasks[0]);
  expect(reason).toMatchObject({ kind, message: expect.stringMatching(message) });
  expect(needsUser(reason)).toBe(['invalid', 'dependency', 'unroutable', 'blocked', 'duplicate'].includes(kind));
});

test.each([
  ['missing', [], true],
  ['failed', [createX('done/failed')], false],
])('whether a %s dependency is a transient problem', (_, dependencies, isTransient) => {
  expect(createWaitExplainer(createSnapshot([AFTER_X, ...dependencies]))(AFTER_X)).toMatchObject({ isTransient });
});

test('an active task has no wait reason', () => {
  const task = createTask('active/review');
  expect(createWaitExplainer(createSnapshot([task]))(task)).toBeUndefined();
});

test('a file that is open for writing is not ready', () => {
  expect(createWaitExplainer(createSnapshot([QUEUED]), () => true)(QUEUED)).toMatchObject({ kind: 'file-not-ready' });
});

const createChain = (length: number, firstAfter: string) =>
  Array.from({ length }, (_, index) => createDependent(`c${index}`, index > 0 ? `c${index - 1}` : firstAfter));

test('each task of a long chain gets the problem of its first', () => {
  const chain = createChain(20_000, 'x');
  const explain = createChainExplainer(createSnapshot([...chain, createX('done/canceled')]));
  expect(explain(chain[0]).message).toBe('after x, which was canceled');
  expect(new Set(chain.slice(1).map((task) => explain(task).message))).toEqual(
    new Set(['c0: after x, which was canceled']),
  );
});

test('a chain behind a held task has no problem', () => {
  const chain = createChain(3, 'x');
  const explain = createChainExplainer(createSnapshot([...chain, createX('active/review')]));
  expect(chain.map((task) => explain(task).message)).toEqual(['after x', 'after c0', 'after c1']);
});

test('each task of a long cycle names the cycle from itself, and a task behind it only waits', () => {
  const [cycle, behind] = [createChain(20_000, 'c19999'), createDependent('t', 'c5')];
  const explain = createWaitExplainer(createSnapshot([behind, ...cycle]));
  expect(cycle.every((task) => explain(task).message.includes(`: ${task.id} → `))).toBe(true);
  expect(explain(cycle[2]).message).toMatch(/: c2 → c1 → c0 → c19999 → c19998 → c19997 → c19996 → …$/);
  expect(explain(behind).message).toBe('after c5');
});
