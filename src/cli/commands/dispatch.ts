import { loadDispatcherQueue } from '../../agents/dispatcher-pane.ts';
import { runDispatcher } from '../../dispatcher/loop.ts';
import { retryAfterDisconnection } from '../../system/disconnection.ts';
import { createStopSignal } from '../../system/signals.ts';
import { logLine } from '../../terminal/stdio.ts';
import type { ParsedArguments } from '../arguments.ts';

export function run({ values, flags: { once } }: ParsedArguments): Promise<void> {
  const queue = loadDispatcherQueue(values.root);
  if (once) return runDispatcher(queue, { log: logLine, once });
  const options = { log: logLine, signal: createStopSignal() };
  return retryAfterDisconnection(queue.root, options, () => runDispatcher(queue, options));
}
