// The states that `events` reports must not depend on when its scans happen.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { TaskChangeTracker } from '../../src/status/task-changes.ts';
import { createClaim, createTask, createTransition } from '../support/tasks.ts';

const NOW = 10_000;
const TRAIL = [
  { event: 'added' },
  createClaim('build-1'),
  createTransition('done', 'build-1', 'queue/review', { next: 2 }),
  createClaim('review', 'queue/review', 2),
  // After a plain `mv` back into the queue.
  createClaim('review', 'queue/review', 2),
  createTransition('done', 'review', 'done', { step: 2 }),
  { event: 'ended', into: 'done' },
];
/** The directory of the task and the length of its trail, after each rename and each append. */
const STAGES = [
  ['queue', 0],
  ['active/build-1', 0],
  ['active/build-1', 2],
  ['active/build-1', 3],
  ['queue/review', 3],
  ['active/review', 3],
  ['active/review', 4],
  ['queue/review', 4],
  ['active/review', 4],
  ['active/review', 5],
  ['active/review', 6],
  ['done', 6],
  ['done', 7],
];

function readStage([directory, entryCount], stat = {}) {
  return createTask(directory, { trail: TRAIL.slice(0, entryCount), stat: { mtimeMs: 1.5, ctimeMs: 1, ...stat } });
}

/** Each scan is a task or an array of tasks, or undefined if it found none. */
function listChanges(scans): string[] {
  const tracker = new TaskChangeTracker(0, ({ stat }) => stat.isOutdated === true);
  return [undefined, ...scans].flatMap((scan = []) => {
    const { done = [], unfinished = [] } = Object.groupBy([scan].flat(), ({ endedAt }) =>
      endedAt ? 'done' : 'unfinished',
    );
    return tracker.recordScan(unfinished, done, NOW).map(([, ...change]) => change.join(' '));
  });
}

test('each state is reported once, whichever stages the scans see, miss or read during a rename', async () => {
  const generateScans = (stage, index) => {
    const [directory, entryCount] = stage;
    const tornReads = STAGES.slice(index).flatMap(([, laterCount]) =>
      laterCount > entryCount && directory !== 'done' ? readStage([directory, laterCount], { isOutdated: true }) : [],
    );
    const isAwaitingClaim = STAGES[index - 1]?.[0].startsWith('queue');
    const timelyRead = readStage(stage, isAwaitingClaim ? { ctimeMs: NOW } : {});
    // With no earlier scan and no trail, a late claim entry is the same as a file that was dropped into active/.
    const lateReads = isAwaitingClaim && entryCount > 0 ? [readStage(stage)] : [];
    const reads = fc.array(fc.constantFrom(timelyRead, ...lateReads, ...tornReads), { maxLength: 2 });
    return fc.tuple(reads, fc.boolean()).map(([tasks, isThenMissed]) => (isThenMissed ? [...tasks, undefined] : tasks));
  };
  const property = fc.property(fc.tuple(...STAGES.map(generateScans)), (scans) => {
    expect(listChanges([...scans.flat(), readStage(STAGES.at(-1))])).toEqual([
      'queued',
      'active build-1',
      'queued',
      'active review',
      'queued',
      'active review',
      'done review',
    ]);
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a task that was out of the root arrives again, without its earlier states', () => {
  const task = readStage(['queue/review', 3]);
  expect(listChanges([task, undefined, undefined, task])).toEqual(['queued', 'active build-1', 'queued', 'queued']);
});

test('a new file with the id of a deleted one arrives', () => {
  const deleted = readStage(['queue', 0], { mtimeMs: 0.5 });
  expect(listChanges([deleted, undefined, readStage(STAGES[2])])).toEqual(['queued', 'queued', 'active build-1']);
});

test('a file without a trail that a plain mv finished is reported once', () => {
  const scans = ['queue', 'done', 'done'].map((directory) => readStage([directory, 0]));
  expect(listChanges(scans)).toEqual(['queued', 'done ']);
});

test('two files with one id are each reported once', () => {
  const readBoth = () => [readStage(['queue', 0], { mtimeMs: 7 }), readStage(STAGES[2])];
  expect(listChanges([readStage(STAGES[2]), readBoth(), readBoth()])).toEqual(['queued', 'active build-1', 'queued']);
});

test('deleting a file that reused an id does not report the finished task again', () => {
  const scans = [readStage(STAGES.at(-1)), readStage(['queue', 0], { mtimeMs: 7 }), readStage(STAGES.at(-1))];
  expect(listChanges(scans).slice(-2)).toEqual(['done review', 'queued']);
});

test('a file that is edited and then claimed arrives once', () => {
  const scans = [0.5, 7].map((mtimeMs) => readStage(['queue', 0], { mtimeMs }));
  expect(listChanges([...scans, readStage(STAGES[2])])).toEqual(['queued', 'active build-1']);
});

test('a task that is added and canceled between two scans was queued', () => {
  const trail = [{ event: 'added' }, { event: 'canceled', from: 'queue', into: 'done/canceled' }];
  expect(listChanges([createTask('done/canceled', { trail })])).toEqual(['queued', 'canceled ']);
});

test('a plain mv from queue/ into active/ is reported at once', () => {
  expect(listChanges([readStage(STAGES[0]), readStage(STAGES[1], { ctimeMs: NOW })])).toEqual([
    'queued',
    'active build-1',
  ]);
});

test('each plain mv between agents is reported, also within the time that a claim entry may take', () => {
  const scans = ['active/a', 'active/b', 'done'].map((directory) => readStage([directory, 0], { ctimeMs: NOW }));
  expect(listChanges(scans)).toEqual(['active a', 'active b', 'done ']);
});

test('an invalid file that is canceled was never queued', () => {
  const fields = { parseError: { line: 1, cause: 'bad YAML' }, stat: { mtimeMs: 1, ctimeMs: 1 } };
  const trail = [{ event: 'added' }, { event: 'canceled', from: 'queue', into: 'done/canceled' }];
  const scans = [createTask('queue', fields), createTask('done/canceled', { ...fields, trail })];
  expect(listChanges(scans)).toEqual(['invalid', 'canceled ']);
});
