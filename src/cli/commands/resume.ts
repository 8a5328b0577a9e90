import { resumeInspectedAgent, selectAgents } from '../../agents/control.ts';
import { loadQueue } from '../../queue/context.ts';
import { printToStderr } from '../../terminal/stdio.ts';
import type { ParsedArguments } from '../arguments.ts';
import { getAddressOrAll } from '../requests.ts';

export async function run(parsed: ParsedArguments): Promise<void> {
  const queue = loadQueue(parsed.values.root);
  for (const agent of await selectAgents(queue, getAddressOrAll(parsed))) {
    await resumeInspectedAgent(queue, agent);
    printToStderr(`${agent.name} takes tasks again`);
  }
}
