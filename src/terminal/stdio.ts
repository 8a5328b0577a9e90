/* Synchronous standard input and output. */
import { fstatSync, readSync, writeSync } from 'node:fs';
import { EXIT_STATUS, hasErrorCode, TmuxqError } from '../system/errors.ts';
import type { TerminalOptions } from './table.ts';
import { sanitizeLine } from './text.ts';

export const STDOUT = 1;
export const STDERR = 2;
const EAGAIN_RETRY_DELAY_MS = 2;
const MAX_INPUT_BYTES = 64 * 1024 * 1024;

/** Writes directly to `descriptor`, since initializing `process.stdout` takes longer than most commands do. */
export function writeAll(descriptor: number, data: string | Buffer): void {
  const bytes = typeof data === 'string' ? Buffer.from(data) : data;
  try {
    for (let written = 0; written < bytes.length;)
      written += retryOnEagain(() => writeSync(descriptor, bytes, written));
  } catch (error) {
    // EPIPE: the reader closed the pipe. EIO: the terminal was closed.
    if (!hasErrorCode(error, 'EPIPE', 'EIO')) throw error;
    if (descriptor === STDOUT && hasErrorCode(error, 'EPIPE')) process.exit(EXIT_STATUS.yes);
  }
}

export function print(text: string): void {
  writeAll(STDOUT, `${text}\n`);
}

/** Also escapes C1 control characters, which `JSON.stringify` keeps and some terminals interpret. */
export function printJson(value: unknown): void {
  print(JSON.stringify(value).replace(/[\u007f-\u009f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`));
}

export function printToStderr(message: string): void {
  writeAll(STDERR, `${sanitizeLine(message)}\n`);
}

/** Prints an event of a long-running command with its time. Each of `commands` gets a bare line, for pasting. */
export function logLine(line: string, commands: string[] = []): void {
  const now = new Date();
  // `toTimeString` would load ICU's names of time zones.
  const time = [now.getHours(), now.getMinutes(), now.getSeconds()]
    .map((part) => String(part).padStart(2, '0'))
    .join(':');
  print([`${time} ${line}`, ...commands].map(sanitizeLine).join('\n'));
}

export function isTerminal(descriptor: number): boolean {
  return fstatSync(descriptor).isCharacterDevice() && process.getBuiltinModule('node:tty').isatty(descriptor);
}

export function getTerminalOptions(): TerminalOptions {
  const unlimited = Number.POSITIVE_INFINITY;
  if (!isTerminal(STDOUT)) return { width: unlimited, height: unlimited, hasColor: false };
  const { columns, rows } = process.stdout;
  return { width: columns || 80, height: rows || 24, hasColor: !process.env.NO_COLOR && process.env.TERM !== 'dumb' };
}

export function readStdin(): Buffer {
  const chunks: Buffer[] = [];
  for (let size = 0; size <= MAX_INPUT_BYTES;) {
    const chunk = Buffer.allocUnsafe(64 * 1024);
    const length = retryOnEagain(() => readSync(0, chunk));
    if (length === 0) return Buffer.concat(chunks);
    chunks.push(Buffer.from(chunk.subarray(0, length)));
    size += length;
  }
  throw new TmuxqError(
    'too-large',
    `the input is larger than ${MAX_INPUT_BYTES / 1024 / 1024} MiB`,
    'keep large data in a separate file and give its path',
  );
}

/** Another process that shares the descriptor may have made it non-blocking. */
function retryOnEagain(transfer: () => number): number {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      if (!hasErrorCode(error, 'EAGAIN')) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, EAGAIN_RETRY_DELAY_MS);
    }
  }
}
