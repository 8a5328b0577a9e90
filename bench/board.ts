// The board with a large root: from a key to the screen, and its cost when idle. Linux only.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { measureIdleCpuPercent, printCpuRow, runTmux, waitUntilSwept } from './dispatcher.ts';
import {
  createRoot,
  env,
  getTimeMs,
  measureInterleaved,
  measureNodeStartup,
  measureTmuxq,
  printRow,
  stopTmux,
} from './harness.ts';

export async function benchmarkBoard(
  size = { agents: 16, queued: 1000, done: 50_000 },
  idleSeconds = 60,
): Promise<void> {
  const root = createRoot(size);
  // Paused agents leave the queue as it is.
  measureTmuxq(root, ['pause', '--all']);
  measureTmuxq(root, ['up', '-d']);
  const [pane = '', pid] = runTmux('list-panes', '-t', ':board', '-F', '#{pane_id} #{pane_pid}').split(' ');
  const label = `${size.agents} agents, ${size.queued.toLocaleString('en')} queued, ${size.done.toLocaleString('en')} done`;
  while (!runTmux('capture-pane', '-p', '-t', pane).includes('Latest')) await sleep(200);

  await waitUntilSwept(root);
  printCpuRow(`idle board and tmux; ${label}`, await measureIdleCpuPercent(Number(pid), idleSeconds));

  // A control-mode client sends the key and gets the pane's output, so that no process starts within the measurement.
  const client = spawn('tmux', ['-C', 'attach'], { env });
  await once(client.stdout, 'data');
  let keyCount = 0;
  const measureKey = async (): Promise<number> => {
    await sleep(200);
    const startedAt = getTimeMs();
    client.stdin.write(`send-keys -t ${pane} ${keyCount++ % 2 ? 'k' : 'j'}\n`);
    for (let output = ''; !output.includes(`%output ${pane} `);) output += await once(client.stdout, 'data');
    return getTimeMs() - startedAt;
  };
  printRow(
    'the same: from a key to the screen',
    await measureInterleaved(15, measureKey, measureNodeStartup),
    'node -e 0',
    1,
  );
  client.kill();
  stopTmux();
}
