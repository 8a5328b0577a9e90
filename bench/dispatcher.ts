// Latency from a new task to a submitted line, against an unguarded shell loop; an idle dispatcher's cost. Linux only.
import { execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { readReportState } from '../src/status/report-state.ts';
import {
  benchDirectory,
  createRoot,
  env,
  FAKE_AGENT_PATH,
  formatTaskText,
  getTimeMs,
  measureInterleaved,
  measureNodeStartup,
  measureTmuxq,
  printRow,
  type RootSize,
  stopTmux,
  TMUXQ,
  waitUntil,
} from './harness.ts';

/** Lets the machine become idle before each sample. */
const SAMPLE_INTERVAL_MS = 150;
const NUDGE_TIMEOUT_MS = 60_000;
const SHELL_LOOP = `inotifywait -q -m -e moved_to -e close_write --format %f queue | while read -r f; do
  mv "queue/$f" active/; tmux send-keys -t "$0" "Your task is '$PWD/active/$f'" Enter; done`;

type SubmittedLine = { time: number; line: string };
type Publish = (root: string, name: string) => unknown;

let onLine: (submitted: SubmittedLine) => void = () => {};
createServer(async (socket) => onLine((await json(socket)) as SubmittedLine))
  .listen(join(benchDirectory, 'lines.sock'))
  .unref();

export const runTmux = (...args: string[]): string => execFileSync('tmux', args, { env, encoding: 'utf8' }).trim();
let taskCount = 0;

/** Returns the milliseconds from `publish` until the agent reads the line. */
export async function measureNudge(root: string, publish: Publish): Promise<number> {
  const name = `new-${taskCount++}.md`;
  fs.writeFileSync(join(root, name), formatTaskText(taskCount));
  await sleep(SAMPLE_INTERVAL_MS);
  const timeout = setTimeout(() => {
    throw new Error(`no agent received a line for ${root}/${name} within ${NUDGE_TIMEOUT_MS} ms`);
  }, NUDGE_TIMEOUT_MS);
  const submitted = new Promise<SubmittedLine>((resolve) => {
    onLine = resolve;
  });
  const start = getTimeMs();
  publish(root, name);
  const { time, line } = await submitted;
  clearTimeout(timeout);
  await sleep(20);
  fs.renameSync(/'(.*?)'/.exec(line)?.[1] ?? '', join(root, 'done', name));
  return time - start;
}

export const publishByRename: Publish = (root, name) => fs.renameSync(join(root, name), join(root, 'queue', name));
const publishInPlace: Publish = (root, name) => fs.writeFileSync(join(root, 'queue', name), formatTaskText(taskCount));
const publishWithAdd: Publish = (root) =>
  spawn(process.execPath, [TMUXQ, 'add', 'Fix the login'], { cwd: root, env, stdio: 'ignore' });

export function startTeam(size: RootSize): { root: string; pid: number } {
  const root = createRoot(size);
  measureTmuxq(root, ['up', '-d']);
  return { root, pid: JSON.parse(fs.readFileSync(join(root, 'active/.running.json'), 'utf8')).pid };
}

/** The first dispatcher in a root reads all of done/ once, to record it as reported. Until then it is not idle. */
export async function waitUntilSwept(root: string): Promise<void> {
  await waitUntil(() => fs.existsSync(join(root, 'active/.reported-endings')) && !readReportState(root).baseline, 200);
}

export async function benchmarkNudges(): Promise<void> {
  const { root } = startTeam({ agents: 8, done: 5000 });
  await waitUntilSwept(root);
  const baselineRoot = createRoot();
  const pane = runTmux(
    'new-session',
    '-dP',
    '-F',
    '#{pane_id}',
    process.execPath,
    FAKE_AGENT_PATH,
    join(benchDirectory, 'lines.sock'),
  );
  const loop = spawn('bash', ['-c', SHELL_LOOP, pane], { cwd: baselineRoot, env, stdio: 'ignore', detached: true });
  try {
    const measureBoth = (publish: Publish) =>
      measureInterleaved(
        41,
        () => measureNudge(root, publish),
        () => measureNudge(baselineRoot, publish),
      );
    printRow(
      'file renamed in, to line submitted; 8 agents, 5,000 done',
      await measureBoth(publishByRename),
      '`inotifywait` loop',
      1,
    );
    printRow('the same, file written in place', await measureBoth(publishInPlace), '`inotifywait` loop', 20);
    const measureBaseline = () => sleep(SAMPLE_INTERVAL_MS).then(measureNodeStartup);
    printRow(
      '`tmuxq add` to line submitted',
      await measureInterleaved(21, () => measureNudge(root, publishWithAdd), measureBaseline),
      '`node -e 0`',
      2,
    );
  } finally {
    process.kill(-Number(loop.pid));
    stopTmux();
  }
}

export function getResidentMiB(pid: number | undefined): number {
  return Number(/VmRSS:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

export function getCpuTimeMs(pid: number | string): number {
  const threads = fs.readdirSync(`/proc/${pid}/task`);
  return threads.reduce(
    (sum, id) => sum + Number.parseInt(fs.readFileSync(`/proc/${pid}/task/${id}/schedstat`, 'utf8'), 10) / 1e6,
    0,
  );
}

/** Returns the CPU time of the children that `pid` has waited for, which the kernel counts in steps of 10 ms. */
function getReapedCpuTimeMs(pid: number): number {
  const fields = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)?.split(' ') ?? [];
  return 10 * (Number(fields[13]) + Number(fields[14]));
}

/** Lists the tmux server, and the parent and the children of `pid`: its watchdog and its control-mode client. */
export function listHelperPids(pid: number): number[] {
  const parentPid = /PPid:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  const clients = runTmux('list-clients', '-F', '#{?client_control_mode,#{client_pid},}').split('\n').filter(Boolean);
  const isChild = (each: string): boolean =>
    fs.readFileSync(`/proc/${each}/status`, 'utf8').includes(`PPid:\t${pid}\n`);
  return [...new Set([runTmux('display', '-p', '#{pid}'), parentPid, ...clients.filter(isChild)].map(Number))];
}

/** Returns the share of one core that `pid`, its helpers and the processes that it starts use, in percent. */
export async function measureIdleCpuPercent(pid: number, seconds: number): Promise<number> {
  await sleep(15_000);
  const pids = [pid, ...listHelperPids(pid)];
  const getTotalCpuTimeMs = () => pids.reduce((sum, each) => sum + getCpuTimeMs(each), getReapedCpuTimeMs(pid));
  const [before, start] = [getTotalCpuTimeMs(), getTimeMs()];
  await sleep(seconds * 1000);
  return (100 * (getTotalCpuTimeMs() - before)) / (getTimeMs() - start);
}

export function printCpuRow(label: string, cpuPercent: number): void {
  console.log(`| ${label} | ${cpuPercent.toFixed(2)}% | one core | | 0.5%${cpuPercent > 0.5 ? ', missed' : ''} |`);
}
