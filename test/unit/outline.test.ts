import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { validateTask } from '../../src/queue/validate.ts';
import { parseMetadata, splitDocument } from '../../src/task/front-matter.ts';
import { getQueuedLocation } from '../../src/task/location.ts';
import { outlineText } from '../../src/task/outline.ts';
import { formatEntry, splitTrail } from '../../src/task/trail.ts';

const formatAdded = (fields = {}) =>
  formatEntry({ event: 'added', time: 5000, format: 2, ...fields, id: fields.id ?? 't' });

/** Returns what the choice of a task depends on, or undefined for an invalid file. */
function parseRouting(text: string) {
  try {
    const { authored, trail } = splitTrail(text, { id: 't', location: getQueuedLocation() });
    const { priority, to, followUpSteps, closedState } = parseMetadata(splitDocument(authored));
    const entries = trail.map(({ event, agent, as, kind, format }) => ({ event, agent, as, kind, format }));
    return { priority, to, followUpSteps, closedState, entries };
  } catch {
    return undefined;
  }
}

test('the outline of a valid file has its priority, route, status and arrival', async () => {
  const line = fc.constantFrom(
    ...['priority: high', 'Priority: P0', 'priority: "low"', 'priority:', 'priority: [low]', 'priority : low'],
    ...['to: a', 'TO: b # note', 'to:', 'then: [a, b]', 'then:', '"to": c', 'status: done', 'status: To Do', 'status:'],
    ...['title: a: "b', "title: 'it''s'", 'title: [WIP] x', 'id: task-1', 'after: [x]', 'x:', 'x: |', 'x: >-', 'x: a'],
    ...[
      'x: "open',
      'close"',
      'y: close"',
      "x: 'open",
      "y: close'",
      'x: [a,',
      'y: b]',
      'x: {a: b,',
      'y: c}',
      'x: "a\\"',
    ],
    ...[
      'x: &n low',
      'priority: *n',
      '<<: {priority: urgent}',
      'x: !!str "a',
      'x: \u200b"a',
      'prio\u200brity: low',
      'x: a:b',
    ],
    ...[
      '  - a',
      '- b',
      '  low',
      '  priority: low',
      '  k: "open',
      '  - "open',
      '',
      ' ',
      '# priority: low',
      '...',
      '---',
    ],
  );
  const trail = fc.constantFrom(
    ...[
      '',
      formatAdded(),
      formatAdded({ agent: 'a', kind: 'stalled' }),
      formatAdded({ key: '7' }),
      formatAdded({ as: 'b' }),
    ],
    ...[
      formatAdded({ id: 'other' }),
      `${formatAdded()}more\n`,
      formatAdded() + formatEntry({ event: 'note', id: 't' }),
    ],
  );
  const opening = fc.constantFrom('---\n', '---\n', '---\n', '---\n', '\n---\n', '--- \n', '---yaml\n', '');
  let comparedCount = 0;
  const property = fc.property(opening, fc.array(line, { maxLength: 4 }), trail, (start, lines, entries) => {
    const text = `${start}${[...lines, '---', 'Body', 'priority: urgent'].join('\n')}\n${entries}`;
    const [outline, expected] = [outlineText(text, 't'), parseRouting(text)];
    const actual = outline && expected && parseRouting(outline.routingText);
    if (!actual) return;
    comparedCount += 1;
    expect(actual).toEqual(expected);
    expect(outline.trail).toEqual(splitTrail(text).trail.map(({ event, time, key }) => ({ event, time, key })));
  });
  await fc.assert(property, { seed: 1, numRuns: 30_000 });
  expect(comparedCount).toBeGreaterThan(2000);
});

test('tasks that `add` wrote with the same priority and route have the same routing text', () => {
  const outlines = ['First', 'Fix: "this" #1', 'Größe'].map((title, index) => {
    const { bytes } = validateTask(`Text ${index}`, {
      title,
      to: 'a',
      then: ['b'],
      priority: 'high',
      after: [`x${index}`],
    });
    return outlineText(`${bytes}\n${formatAdded({ time: index, key: String(index) })}`, 't');
  });
  expect(new Set(outlines.map((outline) => outline.routingText)).size).toBe(1);
});

test('front matter that fails to match only at its end is refused', () => {
  expect(outlineText(`---\n${'key: a\n  - b: c\n  d: "e"\n\n'.repeat(5000)}"`, 't')).toBeUndefined();
});
