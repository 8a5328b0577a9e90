// Shared by all measurements: the packed build, temporary roots, a private tmux server, statistics and table output.
import { execFileSync, type SpawnSyncOptions, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const benchDirectory = fs.realpathSync(fs.mkdtempSync('/tmp/tq-bench-'));
export const env = { PATH: process.env.PATH, HOME: benchDirectory, LANG: 'C.UTF-8', TMUX_TMPDIR: benchDirectory };
export const packageDirectory = join(benchDirectory, 'package');
export const TMUXQ = join(packageDirectory, 'dist/bin/tmuxq');
export const FAKE_AGENT_PATH = join(import.meta.dirname, 'fake-agent.ts');

export type RootSize = { queued?: number; done?: number; agents?: number };
export type CommandOptions = SpawnSyncOptions & { expectedStatus?: number };
/** Returns a duration in milliseconds. */
export type Measurement = () => number | Promise<number>;

const WAIT_TIMEOUT_MS = 900_000;

const packArgs = ['pack', '--ignore-scripts', '--silent', '--pack-destination', benchDirectory];
const tarball = execFileSync('npm', packArgs, { cwd: resolve(import.meta.dirname, '..'), encoding: 'utf8' }).trim();
execFileSync('tar', ['xzf', tarball.split('\n').at(-1) ?? ''], { cwd: benchDirectory });

export function stopTmux(): void {
  spawnSync('tmux', ['kill-server'], { env });
}

process.on('exit', () => {
  stopTmux();
  spawnSync('rm', ['-rf', benchDirectory]);
});
process.on('SIGINT', () => process.exit(130));

export function formatTaskText(index: number): string {
  return `---\ntitle: Task number ${index}\npriority: ${index % 7 ? 'normal' : 'high'}\n---\nChange module ${index}.\n`;
}

export function createRoot({ queued = 0, done = 0, agents = 0 }: RootSize = {}): string {
  const root = fs.mkdtempSync(join(benchDirectory, 'root-'));
  for (const name of ['queue', 'active', 'done']) fs.mkdirSync(join(root, name));
  for (let index = 0; index < queued; index++)
    fs.writeFileSync(join(root, `queue/q-${index}.md`), formatTaskText(index));
  for (let index = 0; index < done; index++) fs.writeFileSync(join(root, `done/d-${index}.md`), formatTaskText(index));
  const fakeAgents = {
    command: [process.execPath, FAKE_AGENT_PATH, join(benchDirectory, 'lines.sock')],
    ready: '^> ?$',
    count: agents,
  };
  const team = agents > 0 ? { idle: fakeAgents } : { a: { cli: 'claude' }, b: { cli: 'codex' } };
  fs.writeFileSync(join(root, 'tmuxq.yaml'), `agents: ${JSON.stringify(team)}\n`);
  return root;
}

/** Returns milliseconds on a monotonic clock that all processes share. */
export const getTimeMs = (): number => Number(process.hrtime.bigint()) / 1e6;

/** Runs `program` until it exits, and returns the duration in milliseconds. */
export function measureCommand(
  program: string,
  args: string[],
  { expectedStatus = 0, ...options }: CommandOptions = {},
): number {
  const start = getTimeMs();
  const result = spawnSync(program, args, { maxBuffer: 2 ** 30, ...options, env: { ...env, ...options.env } });
  if (result.status !== expectedStatus)
    throw new Error(`${args.join(' ')} exited with ${result.status}, expected ${expectedStatus}: ${result.stderr}`);
  return getTimeMs() - start;
}

export const measureNodeStartup = (): number => measureCommand(process.execPath, ['-e', '0']);
export const measureTmuxq = (root: string, args: string[], options?: CommandOptions): number =>
  measureCommand(process.execPath, [TMUXQ, ...args], { cwd: root, ...options });

export function getMedian(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

/** Runs the two measurements alternately, and returns their medians. An extra first round is a warm-up. */
export async function measureInterleaved(
  roundCount: number,
  subject: Measurement,
  baseline: Measurement,
): Promise<[number, number]> {
  const pairs: [number, number][] = [];
  for (let round = 0; round <= roundCount; round++) pairs.push([await subject(), await baseline()]);
  const getSideMedian = (side: 0 | 1): number => getMedian(pairs.slice(1).map((pair) => pair[side]));
  return [getSideMedian(0), getSideMedian(1)];
}

export async function waitUntil(condition: () => boolean, intervalMs = 2): Promise<void> {
  for (const start = getTimeMs(); !condition(); await sleep(intervalMs)) {
    if (getTimeMs() - start > WAIT_TIMEOUT_MS) throw new Error(`timed out waiting for ${condition}`);
  }
}

export function printRow(
  label: string,
  [subject, baseline]: [number, number],
  baselineLabel: string,
  target?: number,
  unit = 'ms',
): void {
  const ratio = subject / baseline;
  const targetCell = target === undefined ? '' : `${target}x${ratio > target ? ', missed' : ''}`;
  const cells = [
    label,
    `${subject.toFixed(1)} ${unit}`,
    `${baselineLabel}: ${baseline.toFixed(1)} ${unit}`,
    `${ratio.toFixed(2)}x`,
  ];
  console.log(`| ${cells.join(' | ')} | ${targetCell} |`);
}

export function printHeading(...cells: string[]): void {
  console.log(`\n| ${cells.join(' | ')} |\n|${'---|'.repeat(cells.length)}`);
}
