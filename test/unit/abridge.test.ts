import { expect, test } from 'vitest';
import { ABRIDGED_TEXT_BYTES, abridgeTask } from '../../src/task/abridge.ts';
import { formatEntry, splitTrail } from '../../src/task/trail.ts';

const LONG_TEXTS = {
  'many lines': `First\n${'more\n'.repeat(100_000)}`,
  'one line': 'é'.repeat(100_000),
  'a short text': 'Done',
};

test.each(Object.entries(LONG_TEXTS))('every entry keeps its fields and the start of its texts, with %s', (_, text) => {
  const entries = [formatEntry({ event: 'added' }), formatEntry({ event: 'claimed', text }), `${text}\n`];
  const file = `Title\n${entries.join('')}${formatEntry({ event: 'done', into: 'done', text })}`;
  const abridged = abridgeTask(Buffer.from(file));
  const summarize = ({ authored, trail }) => [
    authored,
    trail.map((entry) => ({ ...entry, text: entry.text?.slice(0, 4000), appended: entry.appended?.slice(0, 4000) })),
  ];
  expect(summarize(splitTrail(String(abridged)))).toEqual(summarize(splitTrail(file)));
  expect(abridged.length).toBeLessThan(4 * ABRIDGED_TEXT_BYTES);
});

test.each(['', 'No trail', 'Cut\n[tmuxq 2027', `Task\n${formatEntry({ event: 'added' }).trimEnd()}`])(
  'a short file is unchanged: %j',
  (text) => expect(String(abridgeTask(Buffer.from(text)))).toBe(text),
);
