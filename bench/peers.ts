// tmuxq beside Backlog.md, which keeps Markdown tasks, and pueue, which runs queued commands.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import which from 'which';
import { createCommandMeasurements } from './commands.ts';
import {
  benchDirectory,
  createRoot,
  env,
  getTimeMs,
  measureCommand,
  measureInterleaved,
  measureTmuxq,
  printHeading,
  printRow,
  TMUXQ,
  waitUntil,
} from './harness.ts';

const TASK_COUNT = 1000;
const DRAIN_ROUND_COUNT = 3;
/** pueue starts tasks every 300 ms, one for each free slot, so its time depends on `taskCount / parallelism`. */
const DRAIN_SIZES = [
  { taskCount: 16, parallelism: 1 },
  { taskCount: 48, parallelism: 4 },
  { taskCount: 64, parallelism: 16 },
];
/** `pueue wait` polls too rarely to time a drain. */
const PUEUE_POLL_INTERVAL_MS = 20;

interface Pueue extends AsyncDisposable {
  /** Runs the client, and returns its stdout. */
  run(...args: string[]): string;
}

export async function benchmarkPeers(): Promise<void> {
  printHeading('work', 'tmuxq', 'peer', 'ratio', '');
  await compareWithBacklog();
  await compareWithPueue();
}

async function compareWithBacklog(): Promise<void> {
  const peerDirectory = join(benchDirectory, 'backlog');
  fs.mkdirSync(peerDirectory);
  execFileSync('npm', ['install', '--silent', '--prefix', peerDirectory, 'backlog.md'], { stdio: 'inherit' });
  const { version } = JSON.parse(fs.readFileSync(join(peerDirectory, 'node_modules/backlog.md/package.json'), 'utf8'));
  const measureBacklog = (...args: string[]): number =>
    measureCommand(join(peerDirectory, 'node_modules/.bin/backlog'), args, { cwd: peerDirectory });
  measureCommand('git', ['init', '-q'], { cwd: peerDirectory });
  measureBacklog('init', 'bench', '--defaults', '--integration-mode', 'none');
  measureBacklog('task', 'create', 'Seed');
  const tasksDirectory = join(peerDirectory, 'backlog/tasks');
  const [seed = ''] = fs.readdirSync(tasksDirectory);
  for (let id = 2; id <= TASK_COUNT; id++) {
    const text = fs.readFileSync(join(tasksDirectory, seed), 'utf8').replace(/(task-)1\b/i, `$1${id}`);
    fs.writeFileSync(join(tasksDirectory, seed.replace('1', String(id))), text);
  }
  const measurements = createCommandMeasurements(createRoot({ queued: TASK_COUNT }));
  printRow(
    '`add`; 1,000 tasks',
    await measureInterleaved(5, measurements.add, () => measureBacklog('task', 'create', 'Fix the login')),
    `Backlog.md ${version}`,
  );
  printRow(
    '`ls`; 1,000 tasks',
    await measureInterleaved(5, measurements.ls, () => measureBacklog('task', 'list', '--plain')),
    `Backlog.md ${version}`,
  );
}

async function compareWithPueue(): Promise<void> {
  await using pueue = await startPueue();
  const peerLabel = pueue.run('--version').trim();
  for (const { taskCount, parallelism } of DRAIN_SIZES) {
    printRow(
      `draining ${taskCount} \`true\` tasks, ${parallelism} at a time`,
      await measureInterleaved(
        DRAIN_ROUND_COUNT,
        () => measureWorkerDrain(taskCount, parallelism),
        () => measurePueueDrain(pueue, taskCount, parallelism),
      ),
      peerLabel,
    );
  }
  fillPausedPueue(pueue, TASK_COUNT);
  const measurePueue = (expected: RegExp, ...args: string[]): number => {
    const start = getTimeMs();
    const output = pueue.run(...args);
    const time = getTimeMs() - start;
    if (!expected.test(output)) throw new Error(`expected ${expected} from pueue ${args.join(' ')}`);
    return time;
  };
  const measurements = createCommandMeasurements(createRoot({ queued: TASK_COUNT }));
  printRow(
    '`add`; 1,000 tasks',
    await measureInterleaved(11, measurements.add, () => measurePueue(/New task added/, 'add', 'true')),
    peerLabel,
  );
  printRow(
    '`ls`; 1,000 tasks',
    await measureInterleaved(11, measurements.ls, () => measurePueue(/Queued +true/, 'status')),
    peerLabel,
  );
}

/** The time includes the start of `parallelism` workers, whereas pueue's daemon is already running. */
async function measureWorkerDrain(taskCount: number, parallelism: number): Promise<number> {
  const root = createRoot();
  measureTmuxq(root, ['add', '--jsonl'], { input: '{"text": "Run it"}\n'.repeat(taskCount) });
  const start = getTimeMs();
  const workers = Array.from({ length: parallelism }, (_, index) =>
    spawn(process.execPath, [TMUXQ, 'work', '--agent', `w${index}`, '--', 'true'], { cwd: root, env, stdio: 'ignore' }),
  );
  const exits = workers.map((worker) => once(worker, 'exit'));
  try {
    await waitUntil(
      () => fs.readdirSync(join(root, 'done')).filter((name) => name.endsWith('.md')).length === taskCount,
    );
    return getTimeMs() - start;
  } finally {
    for (const worker of workers) worker.kill();
    await Promise.all(exits);
  }
}

async function measurePueueDrain(pueue: Pueue, taskCount: number, parallelism: number): Promise<number> {
  fillPausedPueue(pueue, taskCount);
  pueue.run('parallel', String(parallelism));
  const readResults = (): string[] => pueue.run('status', '--json').match(/"result":[^,]*/g) ?? [];
  const start = getTimeMs();
  pueue.run('start');
  while (readResults().length < taskCount) await sleep(PUEUE_POLL_INTERVAL_MS);
  const time = getTimeMs() - start;
  if (!readResults().every((result) => result.includes('Success')))
    throw new Error(`expected ${taskCount} successful tasks in pueue after the drain`);
  pueue.run('clean');
  return time;
}

function fillPausedPueue(pueue: Pueue, taskCount: number): void {
  pueue.run('pause');
  for (let index = 0; index < taskCount; index++) pueue.run('add', 'true');
}

/** Starts a daemon with the default settings, but with its state and socket in the benchmark's directory. */
async function startPueue(): Promise<Pueue> {
  const directory = join(benchDirectory, 'pueue');
  const binDirectory = dirname(which.sync('pueued', { nothrow: true }) ?? installPueue());
  const configPath = join(directory, 'pueue.yml');
  const shared = {
    pueue_directory: directory,
    runtime_directory: directory,
    use_unix_socket: true,
    unix_socket_path: join(directory, 'pueue.sock'),
  };
  fs.mkdirSync(directory);
  fs.writeFileSync(configPath, JSON.stringify({ shared }));
  const options = { cwd: directory, env: { ...env, PUEUE_CONFIG_PATH: configPath } };
  const daemon = spawn(join(binDirectory, 'pueued'), { ...options, stdio: 'ignore' });
  const exited = once(daemon, 'exit');
  process.on('exit', () => daemon.kill());
  await waitUntil(() => spawnSync(join(binDirectory, 'pueue'), ['status'], options).status === 0);
  return {
    run: (...args) =>
      execFileSync(join(binDirectory, 'pueue'), args, {
        ...options,
        encoding: 'utf8',
        stdio: 'pipe',
        maxBuffer: 2 ** 30,
      }),
    async [Symbol.asyncDispose]() {
      daemon.kill();
      await exited;
    },
  };
}

/** Returns the path of `pueued`. */
function installPueue(): string {
  if (!which.sync('micromamba', { nothrow: true })) throw new Error('expected pueued or micromamba on PATH');
  const prefix = join(benchDirectory, 'pueue-install');
  execFileSync('micromamba', ['create', '-q', '-y', '-p', prefix, '-c', 'conda-forge', 'pueue']);
  return join(prefix, 'bin/pueued');
}
