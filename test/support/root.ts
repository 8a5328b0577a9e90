// A temporary root with a private tmux socket, and the built command to run in it.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { onTestFinished } from 'vitest';

export const CHECKOUT = resolve(import.meta.dirname, '../..');
export const TMUXQ = join(CHECKOUT, 'dist/bin/tmuxq');

/** Returns false for a zombie, which `process.kill(pid, 0)` would report as alive. */
export function isAlive(pid: number) {
  return /^\s*[^\sZ]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);
}

export type TestRoot = ReturnType<typeof createTestRoot>;

/** Call it inside a test: it cleans up when that test ends. `files` are written below the root. */
export function createTestRoot(files: Record<string, string | Buffer> = {}, { name = 'project', bare = false } = {}) {
  const directory = fs.realpathSync(fs.mkdtempSync(`${process.env.TEST_PARENT_DIRECTORY ?? '/tmp'}/tq-`));
  const [root, home, bin] = [name, 'home', 'bin'].map((each) => join(directory, each));
  const stateDirectories = bare ? [] : ['queue', 'active', 'done'].map((each) => join(root, each));
  for (const path of [root, home, bin, ...stateDirectories]) fs.mkdirSync(path, { recursive: true });
  const env: Record<string, string> = {
    PATH: `${bin}:${process.env.PATH}`,
    HOME: home,
    SHELL: '/bin/sh',
    LANG: process.platform === 'darwin' ? 'en_US.UTF-8' : 'C.UTF-8',
    TERM: 'xterm-256color',
    TMUX_TMPDIR: directory,
    GIT_CONFIG_NOSYSTEM: '1',
  };
  const children = [];

  /** Starts any program in the root. Awaiting it never throws, and it is killed when the test ends. */
  function spawn(program: string, args: string[] = [], options = {}) {
    const childEnv = { ...env, ...options.env };
    const stdin = 'input' in options || 'stdin' in options ? {} : { stdin: 'ignore' };
    const child = execa(program, args, {
      cwd: root,
      reject: false,
      ...stdin,
      ...options,
      env: childEnv,
      extendEnv: false,
    });
    children.push(child);
    return child;
  }

  /** Runs tmuxq. A trailing object holds execa's options. */
  function run(...args) {
    const options = typeof args.at(-1) === 'object' ? args.pop() : {};
    return spawn(process.execPath, [TMUXQ, ...args], options);
  }

  /** Runs tmuxq, and returns its stdout if it exits 0. */
  async function runExpectingSuccess(...args) {
    const result = await run(...args);
    if (result.exitCode !== 0) throw new Error(result.message);
    return result.stdout;
  }

  async function runTmux(...args: string[]) {
    const result = await spawn('tmux', ['-u', ...args]);
    if (result.exitCode !== 0) throw new Error(result.message);
    return result.stdout;
  }

  function writeFiles(contents: Record<string, string | Buffer>) {
    for (const [path, content] of Object.entries(contents)) {
      fs.mkdirSync(dirname(resolve(root, path)), { recursive: true });
      fs.writeFileSync(resolve(root, path), content, { mode: String(content).startsWith('#!') ? 0o755 : 0o644 });
    }
  }

  /** Returns every file in the state directories except dot-files, sorted. */
  function listTaskFiles() {
    const entries = ['queue', 'active', 'done'].flatMap((each) =>
      fs.readdirSync(join(root, each), { recursive: true, withFileTypes: true }),
    );
    const visibleEntries = entries.filter((entry) => !entry.isDirectory() && !entry.name.startsWith('.'));
    return visibleEntries.map((entry) => relative(root, join(entry.parentPath, entry.name))).sort();
  }

  async function captureAllPanes() {
    const panes = (await spawn('tmux', ['list-panes', '-a', '-F', '#{pane_id}'])).stdout?.split('\n') ?? [];
    const texts = panes
      .filter(Boolean)
      .map(async (pane) => `--- ${pane}\n${await runTmux('capture-pane', '-p', '-t', pane)}`);
    return (await Promise.all(texts)).join('\n').replace(/\n{2,}/g, '\n');
  }

  /** Resolves to the condition's first truthy value. A timeout lists the task files and shows every pane. */
  async function waitUntil(condition, timeoutMs = 30_000) {
    for (const start = Date.now(); Date.now() - start < timeoutMs; await sleep(25)) {
      const value = await condition();
      if (value) return value;
    }
    throw new Error(`Timed out waiting for ${condition}\n${listTaskFiles().join('\n')}\n${await captureAllPanes()}`);
  }

  const resolvePath = (file: string) => resolve(root, file);
  const hasFile = (file: string) => fs.existsSync(resolvePath(file));

  onTestFinished(async () => {
    for (const child of children) child.kill('SIGKILL');
    const panes = await spawn('tmux', ['list-panes', '-a', '-F', '#{pane_pid}'], { cwd: '/' });
    await spawn('tmux', ['kill-server'], { cwd: '/' });
    // The panes' processes may write to the root until they exit.
    const pids = (panes.stdout?.split('\n') ?? []).filter(Boolean).map(Number);
    for (let attemptCount = 0; attemptCount < 200 && pids.some(isAlive); attemptCount++) await sleep(25);
    fs.rmSync(directory, { recursive: true, force: true, maxRetries: 10 });
  });
  writeFiles(files);

  return {
    ...{
      directory,
      root,
      home,
      bin,
      env,
      spawn,
      run,
      runExpectingSuccess,
      runTmux,
      writeFiles,
      listTaskFiles,
      waitUntil,
      resolvePath,
      hasFile,
    },
    runJson: async (...args) => JSON.parse(await runExpectingSuccess(...args, '--json')),
    readFile: (file: string) => fs.readFileSync(resolvePath(file), 'utf8'),
    renameFile: (from: string, to: string) => fs.renameSync(resolvePath(from), resolvePath(to)),
    waitForFile: (file: string) => waitUntil(Object.assign(() => hasFile(file), { toString: () => file })),
  };
}
