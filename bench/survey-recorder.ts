// What the survey's parts share: sampling, and commands and tasks whose outcome is verified.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FORMAT_VERSION, formatEntry } from '../src/task/trail.ts';
import { env, getMedian, getTimeMs, type Measurement, TMUXQ } from './harness.ts';
import type { MixedRoot } from './mixed-root.ts';

const MAX_SAMPLE_COUNT = 5;
/** A row takes no further sample after this time, which includes its preparation. */
const ROW_TIME_LIMIT_MS = 500;
const COMMAND_TIMEOUT_MS = 300_000;
const PROBE_INTERVAL_MS = 20;
/** A file that is no older than its claim is treated as a possible orphaned write, which takes a slower path. */
const CLAIM_DELAY_MS = 20;
/** An editor command that appends a line to its file. */
const EDITOR = 'echo Edited. >>';
/** The agent that holds the tasks of `createHeldTask`. It is not in the team. */
export const HOLDER = 'alice';

export interface OutputMatcher {
  test(output: string): boolean;
  toString(): string;
}

export interface RunOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
  expectedStatus?: number;
}

export class SurveyRecorder {
  readonly root: MixedRoot;
  /** Median durations in milliseconds, by row label. */
  readonly figures = new Map<string, number>();

  constructor(root: MixedRoot) {
    this.root = root;
  }

  /** With `sampleCount`, takes exactly that many samples. */
  async record(label: string, measure: Measurement, sampleCount?: number): Promise<void> {
    const samples: number[] = [];
    const deadline = getTimeMs() + ROW_TIME_LIMIT_MS;
    do samples.push(await measure());
    while (samples.length < (sampleCount ?? (getTimeMs() < deadline ? MAX_SAMPLE_COUNT : 1)));
    this.figures.set(label, getMedian(samples));
  }

  /** Runs `tmuxq` and returns the duration in milliseconds. Throws unless its stdout and stderr match `expected`. */
  runTmuxq(args: string[], expected: OutputMatcher, { expectedStatus = 0, ...options }: RunOptions = {}): number {
    const start = getTimeMs();
    const { status, stdout, stderr } = spawnSync(process.execPath, [TMUXQ, ...args], {
      cwd: this.root.path,
      env: { ...env, EDITOR, ...options.env },
      input: options.input,
      maxBuffer: 2 ** 30,
      timeout: COMMAND_TIMEOUT_MS,
    });
    const time = getTimeMs() - start;
    const output = `${stdout}${stderr}`;
    if (status === expectedStatus && expected.test(output)) return time;
    throw new Error(
      `expected status ${expectedStatus} and ${expected} from "${args.join(' ')}", got ${status}: ${output.slice(-2000)}`,
    );
  }

  /** Writes a task to `queue/`, or with `address` to its subdirectory, and returns the id. */
  createQueuedTask(address?: string, frontMatter = 'priority: normal'): string {
    const id = this.root.createId();
    const directory = this.getPath('queue', address ?? '');
    const entry = formatEntry({ event: 'added', format: FORMAT_VERSION, as: address, id });
    fs.mkdirSync(directory, { recursive: true });
    // Renamed in, since a file that is written in place is not claimable at once.
    fs.writeFileSync(this.getPath('new-task'), `---\n${frontMatter}\n---\n${this.root.createBody()}${entry}`);
    fs.renameSync(this.getPath('new-task'), join(directory, `${id}.md`));
    return id;
  }

  /** Returns the id of a task that `HOLDER` has claimed for its review step. A real claim would cost a scan. */
  async createHeldTask(): Promise<string> {
    const id = this.createQueuedTask(undefined, `to: build\nthen: [${HOLDER}]`);
    await sleep(CLAIM_DELAY_MS);
    const path = this.getPath('active', HOLDER, `${id}.md`);
    const route = { steps: `build,${HOLDER}`, worktree: 'false' };
    const entries = [
      { event: 'claimed', agent: 'build-1', step: 1, from: 'queue', as: 'build', ...route },
      { event: 'done', agent: 'build-1', next: 2, step: 1, from: 'active/build-1', into: `queue/${HOLDER}` },
      { event: 'claimed', agent: HOLDER, step: 2, from: `queue/${HOLDER}`, as: HOLDER },
    ] as const;
    fs.mkdirSync(this.getPath('active', HOLDER), { recursive: true });
    fs.renameSync(this.getPath('queue', `${id}.md`), path);
    fs.appendFileSync(path, entries.map((entry, index) => formatEntry({ ...entry, seen: index + 1, id })).join(''));
    return id;
  }

  async createBlockedTask(): Promise<string> {
    const id = await this.createHeldTask();
    this.runTmuxq(['block', id, '-m', 'Which schema?', '--agent', HOLDER], /blocked/);
    return id;
  }

  /** Deletes the tasks, so that the root keeps its size. Throws unless each is in `directory`. */
  removeTasks(directory: string, ...ids: string[]): void {
    for (const id of ids) fs.rmSync(this.getPath(directory, `${id}.md`));
  }

  /** Returns the time from `start` to its first event. Earlier changes are not emitted, so tasks are added until then. */
  async measureFirstEvent(start: () => Promise<string | null>): Promise<number> {
    const ids: string[] = [];
    const timer = setInterval(() => ids.push(this.createQueuedTask()), PROBE_INTERVAL_MS);
    const [time, id] = await measureCall(start).finally(() => clearInterval(timer));
    if (!ids.includes(id ?? '')) throw new Error(`expected an event for an added task, got one for ${id}`);
    this.removeTasks('queue', ...ids);
    return time;
  }

  /** Returns the input of an import in each format. */
  createImport(taskCount: number): { tasks: { text: string }[]; checklist: string } {
    const tasks = Array.from({ length: taskCount }, () => ({ text: this.root.createBody() }));
    return { tasks, checklist: tasks.map(() => `- [ ] ${this.root.createTitle()}\n`).join('') };
  }

  /** Calls `add`, which returns a duration, and deletes the `taskCount` files that it must create in `queue/`. */
  async measureAddition(taskCount: number, add: Measurement): Promise<number> {
    const listNames = (): Set<string> => new Set(fs.readdirSync(this.getPath('queue')));
    const before = listNames();
    const time = await add();
    const added = listNames().difference(before);
    if (added.size !== taskCount) throw new Error(`expected ${taskCount} new files in queue/, got ${added.size}`);
    for (const name of added) fs.rmSync(this.getPath('queue', name));
    return time;
  }

  getPath(...segments: string[]): string {
    return join(this.root.path, ...segments);
  }
}

/** Returns the duration of `call` in milliseconds, and its result. */
export async function measureCall<T>(call: () => T | Promise<T>): Promise<[number, T]> {
  const start = getTimeMs();
  const result = await call();
  return [getTimeMs() - start, result];
}
