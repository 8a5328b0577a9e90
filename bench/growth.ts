// The dispatcher with a large done/ and many agents, and the memory of long-running processes. Linux only.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  getResidentMiB,
  measureIdleCpuPercent,
  measureNudge,
  publishByRename,
  startTeam,
  waitUntilSwept,
} from './dispatcher.ts';
import { env, getMedian, getTimeMs, printHeading, stopTmux, TMUXQ, waitUntil } from './harness.ts';

export async function benchmarkGrowth(): Promise<void> {
  printHeading('dispatcher', 'first read of done/, s', 'nudge, ms', 'idle, % of a core', 'memory, MiB');
  for (const size of [
    { done: 50_000, agents: 8 },
    { done: 500_000, agents: 64 },
  ]) {
    const { root, pid } = startTeam(size);
    const startedAt = getTimeMs();
    await waitUntilSwept(root);
    const sweepSeconds = (getTimeMs() - startedAt) / 1000;
    const samples: number[] = [];
    for (let round = 0; round < 21; round++) samples.push(await measureNudge(root, publishByRename));
    const cells = [
      `${size.done.toLocaleString('en')} done, ${size.agents} agents`,
      sweepSeconds.toFixed(0),
      getMedian(samples).toFixed(1),
      (await measureIdleCpuPercent(pid, 60)).toFixed(2),
      getResidentMiB(pid).toFixed(1),
    ];
    console.log(`| ${cells.join(' | ')} |`);
    stopTmux();
  }
}

/** Prints the dispatcher's memory while a worker finishes 10,000 tasks, in bursts of 1,000. */
export async function benchmarkMemory(): Promise<void> {
  const { root, pid } = startTeam({ agents: 2 });
  const worker = spawn(process.execPath, [TMUXQ, 'work', '--agent', 'w', '--', 'true'], {
    cwd: root,
    env,
    stdio: 'ignore',
  });
  fs.mkdirSync(join(root, 'queue/w'));
  printHeading('tasks finished', 'dispatcher, MiB', '`work`, MiB');
  for (let count = 0; count < 10_000;) {
    for (const end = count + 1000; count < end; count++)
      fs.writeFileSync(join(root, `queue/w/m-${count}.md`), 'Do it\n');
    await waitUntil(() => fs.readdirSync(join(root, 'queue/w')).length === 0);
    await sleep(1000);
    if (count === 1000 || count % 5000 === 0)
      console.log(`| ${count} | ${[pid, worker.pid].map((each) => getResidentMiB(each).toFixed(0)).join(' | ')} |`);
  }
  worker.kill();
  stopTmux();
}
