import { READ_WINDOW_BYTES } from './limits.ts';
import { ENTRY_PREFIX } from './trail.ts';

/** Enough for the first line of a result, and for the part of it that a report quotes. */
export const ABRIDGED_TEXT_BYTES = 16 * 1024;
const NEWLINE = 0x0a;
const QUOTE_MARK = 0x3e;

/** Returns the task file `bytes` with only the start of the author's text, and of each entry's quoted and appended text. */
export function abridgeTask(bytes: Buffer): Buffer {
  const findEntry = (offset: number): number => {
    const index = bytes.indexOf(ENTRY_PREFIX, offset);
    return index < 0 ? bytes.length : index;
  };
  let start = findEntry(0);
  const parts = [bytes.subarray(0, Math.min(start, READ_WINDOW_BYTES))];
  while (start < bytes.length) {
    const end = findEntry(start + 1);
    parts.push(...abridgeEntry(bytes.subarray(start, end)));
    start = end;
  }
  return Buffer.concat(parts);
}

function abridgeEntry(entry: Buffer): Buffer[] {
  const findNextLine = (offset: number): number => entry.indexOf(NEWLINE, offset) + 1 || entry.length;
  const quotedOffset = findNextLine(1);
  let appendedOffset = quotedOffset;
  while (entry[appendedOffset] === QUOTE_MARK) appendedOffset = findNextLine(appendedOffset);
  // The last byte of the quoted text is its newline.
  return [
    entry.subarray(0, Math.min(appendedOffset - 1, quotedOffset + ABRIDGED_TEXT_BYTES)),
    entry.subarray(appendedOffset - 1, appendedOffset + ABRIDGED_TEXT_BYTES),
  ];
}
