/*
 * Reduces the text of a queued task to what decides its position and its address, without parsing it. Most files in a
 * queue reduce to the same few texts, so a claimer parses only those and the tasks that it may claim.
 */
import { ENTRY_PREFIX, type TrailEntry } from './trail.ts';

export interface OutlineText {
  /** A task file with the same priority, route and `status`. If the original is invalid, this one may still be valid. */
  routingText: string;
  /** The trail, which is at most an `added` entry, with only its time and its index in an import. */
  trail: TrailEntry[];
}

const PLAIN_VALUE = String.raw`[^\s\u200b"'[{&!?-].*`;
const QUOTED_VALUE = String.raw`"(?:[^"\\\n]|\\.)*"|'(?:[^'\n]|'')*'`;
const FLAT_LIST = String.raw`\[[^\n[\]{"'#]*\]`;
/** A value that ends on its line, so that it cannot hide the keys below it. */
const VALUE = `(?:${PLAIN_VALUE}|${QUOTED_VALUE}|${FLAT_LIST})?`;
const KEY = String.raw`[\w-]+:(?: +|(?=\n))`;
/** Such as `- item` or `  key: value`. The lookahead leaves one way to match each line, so that failing takes linear time. */
const NESTED_LINE = String.raw`(?: *- +| +)(?:${KEY}|(?![\w-]+:))${VALUE}\n`;
const SIMPLE_BLOCK_PATTERN = new RegExp(String.raw`^---\n((?:${KEY}${VALUE}\n(?:${NESTED_LINE}|\n)*)*)---\n`);
/** A key that the outline keeps, with its nested lines. */
const KEPT_ENTRY_PATTERN = /^(?:priority|to|then|status):.*\n(?:(?:(?: |- ).*)?\n)*/gim;
const ADDED_ENTRY_PATTERN =
  /\n\[tmuxq (\d{4}-\d\d-\d\dT[\d:.]+Z)\] added((?: (?:agent|as|kind|format)=[\w./-]+| key=\d+)*) id=([\w.-]+)\n$/y;

/** Returns undefined if the front matter or the trail needs the full parser. `id` is that of the file. */
export function outlineText(text: string, id: string): OutlineText | undefined {
  const block = /^\s*---/.test(text) ? SIMPLE_BLOCK_PATTERN.exec(text)?.[1] : '';
  if (block === undefined) return undefined;
  const frontMatter = `---\n${block.match(KEPT_ENTRY_PATTERN)?.join('') ?? ''}---\n`;
  const trailOffset = text.indexOf(ENTRY_PREFIX);
  if (trailOffset < 0) return { routingText: frontMatter, trail: [] };
  ADDED_ENTRY_PATTERN.lastIndex = trailOffset;
  const match = ADDED_ENTRY_PATTERN.exec(text);
  if (match?.[3] !== id) return undefined;
  const [keyField = '', key] = / key=(\d+)/.exec(match[2] ?? '') ?? [];
  return {
    routingText: `${frontMatter}${ENTRY_PREFIX}1970-01-01T00:00:00Z] added${match[2]?.replace(keyField, '')}\n`,
    trail: [{ event: 'added', time: Date.parse(match[1] ?? '') || 0, key }],
  };
}
