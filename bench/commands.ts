// Each short command compared with Node's start-up, and the drain compared with a shell loop.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import {
  createRoot,
  env,
  getTimeMs,
  measureCommand,
  measureInterleaved,
  measureNodeStartup,
  measureTmuxq,
  printRow,
  type RootSize,
  stopTmux,
  TMUXQ,
  waitUntil,
} from './harness.ts';

const AS_AGENT = { env: { TMUXQ_AGENT: 'a' } };
const STOP_HOOK_INPUT = JSON.stringify({ hook_event_name: 'Stop', session_id: 'bench' });

/** Returns a measurement for each command. None changes the number of tasks in `root`. */
export function createCommandMeasurements(root: string) {
  const listHeldTasks = () => fs.readdirSync(join(root, 'active/a')).filter((name) => name.endsWith('.md'));
  const measureAndRequeue = (run: () => number): number => {
    const time = run();
    const [name = ''] = listHeldTasks();
    fs.renameSync(join(root, 'active/a', name), join(root, 'queue', name));
    return time;
  };
  return {
    add() {
      const before = new Set(fs.readdirSync(join(root, 'queue')));
      const time = measureTmuxq(root, ['add', 'Fix the login redirect']);
      for (const name of fs.readdirSync(join(root, 'queue')))
        if (!before.has(name)) fs.rmSync(join(root, 'queue', name));
      return time;
    },
    done() {
      measureTmuxq(root, ['add', 'Fix it', '--id', 'next', '--priority', 'urgent']);
      measureTmuxq(root, ['rescan'], AS_AGENT);
      const time = measureTmuxq(root, ['done', 'next', '-m', 'Fixed'], AS_AGENT);
      fs.rmSync(join(root, 'done/next.md'));
      return time;
    },
    show: () => measureTmuxq(root, ['show', 'd-1']),
    rescan: () => measureAndRequeue(() => measureTmuxq(root, ['rescan'], AS_AGENT)),
    hook: () =>
      measureAndRequeue(() =>
        measureTmuxq(root, ['hook', 'claude'], { input: STOP_HOOK_INPUT, env: { ...AS_AGENT.env, TMUXQ_ROOT: root } }),
      ),
    ls: () => measureTmuxq(root, ['ls']),
  };
}

export async function benchmarkCommands(): Promise<void> {
  const sizes: [label: string, size: RootSize, targets: Record<string, number>][] = [
    ['small root', { queued: 5, done: 20 }, { add: 1.6, done: 1.6, show: 1.6, rescan: 2, hook: 2, ls: 1.8 }],
    [
      '1,000 queued, 50,000 done',
      { queued: 1000, done: 50_000 },
      { add: 1.6, done: 1.6, rescan: 2.5, hook: 2.5, ls: 10 },
    ],
  ];
  for (const [label, size, targets] of sizes) {
    const measurements = createCommandMeasurements(createRoot(size));
    for (const [name, target] of Object.entries(targets)) {
      printRow(
        `\`${name}\`; ${label}`,
        await measureInterleaved(21, measurements[name as keyof typeof measurements], measureNodeStartup),
        '`node -e 0`',
        target,
      );
    }
  }
}

export async function benchmarkStatus(): Promise<void> {
  const root = createRoot({ agents: 16, done: 20 });
  measureTmuxq(root, ['up', '-d']);
  printRow(
    '`status`; 16 agents',
    await measureInterleaved(21, () => measureTmuxq(root, ['status']), measureNodeStartup),
    '`node -e 0`',
    4,
  );
  stopTmux();
}

export async function benchmarkDrain(): Promise<void> {
  const measureWorkLoop = async () => {
    const root = createRoot({ queued: 1000 });
    const start = getTimeMs();
    const worker = spawn(process.execPath, [TMUXQ, 'work', '--agent', 'w', '--', 'true'], { cwd: root, env });
    let lineCount = 0;
    worker.stdout.on('data', (chunk) => {
      lineCount += String(chunk).split('\n').length - 1;
    });
    await waitUntil(() => lineCount >= 1000);
    const time = getTimeMs() - start;
    worker.kill();
    await once(worker, 'exit');
    if (fs.readdirSync(join(root, 'done')).length !== 1000)
      throw new Error('expected 1000 tasks in done/ after the drain');
    return time;
  };
  // The program `true`, as `work` runs it, and not the shell's built-in.
  // Like `work`, it flushes each task before its last rename, and both directories after it.
  const loop = `cd queue; for f in *.md; do
    mv "$f" ../active/; /usr/bin/true < "../active/$f" >> "../active/$f"
    sync "../active/$f"; mv "../active/$f" ../done/; sync ../done ../active
  done`;
  const measureShellLoop = () => measureCommand('bash', ['-c', loop], { cwd: createRoot({ queued: 1000 }) });
  printRow(
    'draining 1,000 tasks with `work -- true`',
    await measureInterleaved(3, measureWorkLoop, measureShellLoop),
    'a shell loop',
    1.5,
  );
}
