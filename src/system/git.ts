/* The only code that runs git. It runs outside the agents' sandboxes, so it must start no program that they can edit. */

import type { SpawnOptions } from 'node:child_process';
import { addAbortListener } from 'node:events';
import { delimiter, isAbsolute } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { quote } from 'shlex';
import { type ErrorCode, EXIT_STATUS, hasErrorCode, TmuxqError } from './errors.ts';
import { lstatIfExists } from './files.ts';
import { killProcessGroup } from './processes.ts';

const MAX_LOCK_ATTEMPTS = 40;
const LOCK_RETRY_DELAY_MS = 100;
const MAX_ERROR_LINES = 6;
/** Another git process holds a lock, or is halfway through adding a worktree. */
const TRANSIENT_ERROR = /\.lock': File exists|failed to read .*commondir/;
const SETTINGS = [
  ...['core.hooksPath=/dev/null', 'core.fsmonitor=false', 'core.ignoreStat=false'],
  ...['gc.auto=0', 'maintenance.auto=false', 'submodule.recurse=false'],
];
const UNSET_VARIABLES = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };

/** A checkout to run git in. */
export interface Checkout {
  path: string;
  /** When set, the checkout's own `.git` file, which an agent can rewrite, is ignored. */
  gitDirectory?: string;
  /** Further `-c` settings, as from `readSafeSettings`. */
  settings?: string[];
  /** An index to use in place of the checkout's own. */
  indexFile?: string;
}

export interface GitOptions {
  input?: string;
  /** Runs git in a session of its own: without a terminal, and unaffected by a signal to this process. */
  isDetached?: boolean;
  /** With `isDetached`, the timeout and the signal each kill git and the programs that it started. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Returns git's stdout without its last newline. Throws an error in git's own words. */
export async function runGit(checkout: Checkout, args: string[], options: GitOptions = {}): Promise<string> {
  for (let attempt = 1; ; attempt++) {
    const { status, stdout, stderr } = await spawnGit(checkout, args, options);
    if (status === 0) return stdout.replace(/\n$/, '');
    if (attempt === MAX_LOCK_ATTEMPTS || !TRANSIENT_ERROR.test(stderr))
      throw new TmuxqError(
        classifyError(stderr),
        `git ${args[0]}: ${summarizeStderr(stderr) || `exit status ${status}`}`,
      );
    await sleep(LOCK_RETRY_DELAY_MS);
  }
}

/** For queries that git answers by failing. */
export function tryRunGit(checkout: Checkout, ...args: string[]): Promise<string | undefined> {
  return runGit(checkout, args).catch((error: unknown) => {
    if (hasErrorCode(error, 'aborted')) throw error;
    return undefined;
  });
}

/** Runs a git command whose output is separated by NUL bytes, as with `-z`. */
export async function listFromGit(checkout: Checkout, ...args: string[]): Promise<string[]> {
  return (await runGit(checkout, args)).split('\0').filter(Boolean);
}

/** For the short queries of synchronous listings. `status` is undefined if git could not run. */
export function queryGit(checkout: Checkout, ...args: string[]): { status?: number; stdout: string; error: string } {
  const { spawnSync } = process.getBuiltinModule('node:child_process');
  const options = { ...getSpawnOptions(checkout), encoding: 'utf8', maxBuffer: Number.POSITIVE_INFINITY } as const;
  const { status, stdout, stderr } = spawnSync('git', getArguments(checkout, args), options);
  return {
    status: status ?? undefined,
    stdout: stdout?.replace(/\n$/, '') ?? '',
    error: summarizeStderr(stderr ?? ''),
  };
}

/** Gives git this process's standard streams, so that it pages and colors as the user has configured. */
export function runGitForUser({ path }: Checkout, args: string[]): number {
  const { spawnSync } = process.getBuiltinModule('node:child_process');
  const { status, signal } = spawnSync('git', args, {
    cwd: path,
    env: { ...process.env, ...UNSET_VARIABLES },
    stdio: 'inherit',
  });
  // The reader of a pipe has seen enough.
  return status ?? (signal === 'SIGPIPE' ? EXIT_STATUS.yes : EXIT_STATUS.error);
}

function getArguments({ path, gitDirectory, settings = [] }: Checkout, args: string[]): string[] {
  const pinned = gitDirectory ? [`--git-dir=${gitDirectory}`, `--work-tree=${path}`] : [];
  return [...[...SETTINGS, ...settings].flatMap((setting) => ['-c', setting]), ...pinned, ...args];
}

function getSpawnOptions({ path, indexFile }: Checkout): Pick<SpawnOptions, 'cwd' | 'env'> {
  // A relative entry would find programs in the worktree.
  const PATH = process.env.PATH?.split(delimiter).filter(isAbsolute).join(delimiter);
  const variables = { PATH, GIT_INDEX_FILE: indexFile, LC_ALL: 'C', GIT_OPTIONAL_LOCKS: '0', GIT_TERMINAL_PROMPT: '0' };
  return { cwd: path, env: { ...process.env, ...UNSET_VARIABLES, ...variables } };
}

function spawnGit(
  checkout: Checkout,
  args: string[],
  { input = '', isDetached, timeoutMs, signal: abortSignal }: GitOptions,
): Promise<{ status: number; stdout: string; stderr: string }> {
  const { spawn } = process.getBuiltinModule('node:child_process');
  const child = spawn('git', getArguments(checkout, args), { ...getSpawnOptions(checkout), detached: isDetached });
  const chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  child.stdout.on('data', (chunk: Buffer) => chunks.stdout.push(chunk));
  child.stderr.on('data', (chunk: Buffer) => chunks.stderr.push(chunk));
  child.stdin.on('error', () => {}).end(input);
  return new Promise((resolve, reject) => {
    const killGit = (code: ErrorCode, cause: string): void => {
      if (child.pid) killProcessGroup(child.pid, 'SIGKILL');
      reject(new TmuxqError(code, `git ${args[0]} ${cause}`));
    };
    const timer = timeoutMs && setTimeout(killGit, timeoutMs, 'git', `did not end within ${timeoutMs / 1000} s`);
    const listener = abortSignal && addAbortListener(abortSignal, () => killGit('aborted', 'was stopped'));
    child.once('error', (error) => {
      const isMissing = hasErrorCode(error, 'ENOENT') && lstatIfExists(checkout.path);
      reject(isMissing ? new TmuxqError('git', 'git is not on PATH', 'install it') : error);
    });
    child.once('close', (status, signal) => {
      clearTimeout(timer);
      listener?.[Symbol.dispose]();
      if (status === null) reject(new TmuxqError('aborted', `git ${args[0]} was ended by ${signal}`));
      else
        resolve({
          status,
          stdout: Buffer.concat(chunks.stdout).toString(),
          stderr: Buffer.concat(chunks.stderr).toString(),
        });
    });
  });
}

/** git has one exit status for all of these, so its message is the only evidence. */
function classifyError(stderr: string): ErrorCode {
  if (stderr.includes('not a git repository (or any')) return 'git-no-repository';
  const isDenied = /permission denied|not permitted/i.test(stderr) && /\.git\b|\.worktrees/.test(stderr);
  return isDenied || /read-only file system/i.test(stderr) ? 'git-access-denied' : 'git';
}

/** The cause is often an early line without a prefix, such as "git-lfs: not found", so the first lines are all kept. */
function summarizeStderr(stderr: string): string {
  const lines = stderr.split(/[\r\n]+/).map((line) => line.trim());
  const relevant = lines.filter((line) => line && !/^(hint:|Preparing worktree|Updating files:)/.test(line));
  return [...new Set(relevant)].slice(0, MAX_ERROR_LINES).join(' / ');
}

/**
 * Returns the settings for running git in `worktreePath`. They disable the hooks that the configuration of `main`
 * defines, and start each filter and merge driver in `main`, so that a relative path never resolves to the worktree's copy of a program.
 */
export async function readSafeSettings(main: Checkout, worktreePath: string): Promise<string[]> {
  const pattern = String.raw`^(hook\..*\.(command|event)|filter\..*\.(clean|smudge|process)|merge\..*\.driver)$`;
  const entries = (await tryRunGit(main, 'config', '-z', '--get-regexp', pattern))?.split('\0') ?? [];
  const [mainPath, filePrefix] = [main.path, `${worktreePath}/`].map((path) => quote(path));
  return [...new Map(entries.map((entry) => [entry.split('\n', 1)[0] ?? '', entry]))].flatMap(([key, entry]) => {
    if (key.startsWith('hook.')) return `${key.replace(/\w+$/, 'enabled')}=false`;
    const command = entry.slice(key.length + 1);
    // git-lfs is never a file of the project, and reads the size of each file from its working directory.
    if (!command || /^git[- ]lfs /.test(command)) return [];
    const prefix = `cd ${mainPath} && export GIT_WORK_TREE=${mainPath} && `;
    if (key.endsWith('.process')) return `${key}=${prefix}${command}`;
    // In the others, git expands %f, %O, %A and %B to relative paths, and %% to a percent sign.
    const escapePercent = (text = ''): string => text.replaceAll('%', '%%');
    const absolute = command.replace(/%[%fOAB]/g, (match) =>
      match === '%%' ? match : escapePercent(filePrefix) + match,
    );
    return `${key}=${escapePercent(prefix)}${absolute}`;
  });
}
