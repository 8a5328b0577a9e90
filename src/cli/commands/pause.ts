import { selectAgents } from '../../agents/control.ts';
import { setAgentPaused } from '../../agents/records.ts';
import { loadQueue } from '../../queue/context.ts';
import { printToStderr } from '../../terminal/stdio.ts';
import type { ParsedArguments } from '../arguments.ts';
import { getAddressOrAll } from '../requests.ts';

export async function run(parsed: ParsedArguments): Promise<void> {
  const queue = loadQueue(parsed.values.root);
  for (const { name } of await selectAgents(queue, getAddressOrAll(parsed))) {
    setAgentPaused(queue.root, name, true);
    printToStderr(`${name} gets no more tasks until: tmuxq resume ${name}`);
  }
}
