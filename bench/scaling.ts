// How the cost of `work`, `wait` and the observers of a queue grows with its size. Linux only.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { DISPATCHER_V8_FLAGS } from '../src/agents/watchdog.ts';
import { getCpuTimeMs, runTmux } from './dispatcher.ts';
import {
  benchDirectory,
  createRoot,
  env,
  formatTaskText,
  measureInterleaved,
  measureTmuxq,
  printRow,
  stopTmux,
  TMUXQ,
  waitUntil,
} from './harness.ts';

const ROUND_COUNT = 3;
/** How long an observer gets to start, and to catch up after the worker's last task. */
const SETTLING_DELAY_MS = 3000;

function startTmuxq(root: string, ...args: string[]): ChildProcess & { stdout: NodeJS.ReadableStream } {
  // As `up` starts it.
  const flags = args[0] === 'dispatch' ? DISPATCHER_V8_FLAGS : [];
  return spawn(process.execPath, [...flags, TMUXQ, ...args], { cwd: root, env, stdio: ['ignore', 'pipe', 'inherit'] });
}

/** Returns the CPU time of `work -- true`, without its commands, from its start until it has finished `taskCount` tasks. */
async function measureWorkerCpuMs(root: string, taskCount: number): Promise<number> {
  const worker = startTmuxq(root, 'work', '--agent', 'w', '--', 'true');
  let finishedCount = 0;
  for await (const line of createInterface(worker.stdout))
    if (line.endsWith('done/') && ++finishedCount === taskCount) break;
  if (finishedCount < taskCount) throw new Error(`work ended after ${finishedCount} of ${taskCount} tasks`);
  const cpuTimeMs = getCpuTimeMs(Number(worker.pid));
  worker.stdout.resume();
  worker.kill();
  await once(worker, 'exit');
  return cpuTimeMs;
}

export async function benchmarkWorker(): Promise<void> {
  const measurePerTask = (queued: number) => async () => (await measureWorkerCpuMs(createRoot({ queued }), 900)) / 900;
  printRow(
    '`work`, CPU a task; 10,000 queued',
    await measureInterleaved(ROUND_COUNT, measurePerTask(10_000), measurePerTask(1000)),
    '1,000 queued',
    2,
  );
  const measureLastParts = (hasSummary: boolean) => async () => {
    const root = createRoot({ queued: 100, done: 900 });
    const ids = ['queue', 'done'].flatMap((name) => fs.readdirSync(join(root, name))).map((name) => name.slice(0, -3));
    if (hasSummary) fs.writeFileSync(join(root, 'queue/summary.md'), `---\nafter: [${ids}]\n---\nSum up.\n`);
    return (await measureWorkerCpuMs(root, 100)) / 100;
  };
  printRow(
    'the same; 100 queued, and one task `after` those and 900 finished ones',
    await measureInterleaved(ROUND_COUNT, measureLastParts(true), measureLastParts(false)),
    'without that task',
    2,
  );
}

/** Each task is after the previous one, and the first after one in `directory`. */
function createChain(taskCount: number, directory: string): string {
  const root = createRoot();
  fs.mkdirSync(join(root, directory), { recursive: true });
  fs.writeFileSync(join(root, directory, 'c-0.md'), formatTaskText(0));
  for (let index = 1; index <= taskCount; index++)
    fs.writeFileSync(join(root, `queue/c-${index}.md`), `---\nafter: c-${index - 1}\n---\nStep ${index}.\n`);
  return root;
}

export async function benchmarkWait(): Promise<void> {
  const createWaitMeasurement = (root: string, expectedStatus: number, ...args: string[]) => {
    return () => measureTmuxq(root, ['wait', '--all', ...args], { expectedStatus });
  };
  printRow(
    '`wait --all`; 2,500 tasks chained behind a canceled one',
    await measureInterleaved(
      5,
      createWaitMeasurement(createChain(2500, 'done/canceled'), 1),
      createWaitMeasurement(createChain(250, 'done/canceled'), 1),
    ),
    '250 tasks',
    10,
  );
  printRow(
    '`wait --all --timeout 1`; 2,500 tasks chained behind a held one',
    await measureInterleaved(
      5,
      createWaitMeasurement(createChain(2500, 'active/a'), 124, '--timeout', '1'),
      () => 1000,
    ),
    'its timeout',
    1.25,
  );
}

export async function benchmarkLargeResults(): Promise<void> {
  const [reporterPath, outputPath] = [join(benchDirectory, 'peak.cjs'), join(benchDirectory, 'peak')];
  // Unlike getrusage, this peak starts anew at exec.
  const copyStatus = `fs.writeFileSync('${outputPath}', fs.readFileSync('/proc/self/status'))`;
  fs.writeFileSync(reporterPath, `const fs = require('node:fs'); process.on('exit', () => ${copyStatus});`);
  const createResults = async (taskCount: number): Promise<string> => {
    const root = createRoot({ queued: taskCount });
    const worker = startTmuxq(root, 'work', '--agent', 'w', '--', 'sh', '-c', 'yes a line of output | head -c 1048576');
    await waitUntil(() => fs.readdirSync(join(root, 'done')).length === taskCount);
    worker.kill();
    await once(worker, 'exit');
    return root;
  };
  const roots = [await createResults(200), await createResults(20)] as const;
  const getArguments = {
    wait: (root: string) => ['wait', ...fs.readdirSync(join(root, 'done'))],
    'ls done': () => ['ls', 'done'],
  };
  for (const [name, getArgs] of Object.entries(getArguments)) {
    const measurePeakMiB = (root: string) => () => {
      measureTmuxq(root, getArgs(root), { env: { NODE_OPTIONS: `--require ${reporterPath}` } });
      return Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(outputPath, 'utf8'))?.[1]) / 1024;
    };
    const peaks = await measureInterleaved(ROUND_COUNT, measurePeakMiB(roots[0]), measurePeakMiB(roots[1]));
    printRow(`\`${name}\`, peak memory; 200 results of 1 MiB`, peaks, '20 results', 1.5, 'MiB');
  }
}

/** An observer's time is counted until it shows every task as done. */
export async function benchmarkObservers(): Promise<void> {
  const taskCount = 3000;
  const printObserverRow = async (name: string, root: string, pid: number, isCurrent: () => boolean): Promise<void> => {
    await sleep(SETTLING_DELAY_MS);
    const before = getCpuTimeMs(pid);
    const workerCpuMs = await measureWorkerCpuMs(root, taskCount);
    await waitUntil(isCurrent);
    const label = `${name} beside a busy worker, CPU; 3,000 queued`;
    printRow(label, [getCpuTimeMs(pid) - before, workerCpuMs], 'the worker', 0.25);
  };
  for (const [name, command, pattern] of [
    ['the dispatcher', 'dispatch', / done: /],
    ['`events`', 'events', /"event":"done"/],
  ] as const) {
    const root = createRoot({ queued: taskCount });
    const observer = startTmuxq(root, command);
    let doneCount = 0;
    createInterface(observer.stdout).on('line', (line) => (doneCount += Number(pattern.test(line))));
    await printObserverRow(name, root, Number(observer.pid), () => doneCount === taskCount);
    observer.kill();
  }
  const root = createRoot({ queued: taskCount });
  const board = [process.execPath, TMUXQ, 'status', '--watch'];
  const pid = runTmux('new-session', '-dP', '-F', '#{pane_pid}', '-c', root, '-x', '120', '-y', '40', ...board);
  await printObserverRow('the board', root, Number(pid), () => /3,?000 done/.test(runTmux('capture-pane', '-p')));
  stopTmux();
}
