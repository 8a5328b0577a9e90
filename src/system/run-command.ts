/* Runs the user's commands, each in its own process group, with bounded memory for their output. */

import { type StdioOptions, spawn } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import { closeSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage, TmuxqError } from './errors.ts';
import { openForReading, readFileBytes } from './files.ts';
import { killProcessGroup } from './processes.ts';
import { isOnSshfs } from './sshfs.ts';

/** How much is kept of the start of a command's output, and again of its end. */
const OUTPUT_RETENTION_BYTES = 512 * 1024;
const FORCE_KILL_TIMEOUT_MS = 2000;
/** A daemon that left the process group may hold the pipes open. */
const PIPE_CLOSE_TIMEOUT_MS = 1000;
/** Reads the process group of each command from a pipe, and kills the last one when that pipe closes. */
const GUARD_SCRIPT = 'while read -r line; do group=$line; done; [ -z "$group" ] || kill -s KILL -- "-$group"';
/** The command sends its own process group to the guard, so that it never runs unguarded. */
const LAUNCH_SCRIPT = 'echo $$ >&3; exec 3>&-; exec "$@"';

export interface CommandOptions {
  command: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** The file for its stdin. */
  inputPath: string;
  /** If the reason is the name of a signal, the command gets that one, and otherwise SIGTERM. */
  signal: AbortSignal;
  onOutput?: (chunk: Buffer) => void;
  /** Receives the pid of the command, which is also its process group. */
  onStart?: (pid: number) => void;
}

export interface CommandResult {
  exitStatus: number;
  stdout: string;
  /** stdout and stderr, in the order of arrival. */
  combinedOutput: string;
}

export interface CommandRunner extends Disposable {
  runCommand(options: CommandOptions): Promise<CommandResult>;
}

/** Runs commands one at a time, and leaves none of their processes behind, even if this process gets SIGKILL. */
export function createCommandRunner(): CommandRunner {
  const guard = spawn('/bin/sh', ['-c', GUARD_SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  guard.stdin.on('error', () => {});
  return { runCommand: (options) => runGuarded(options, guard.stdin), [Symbol.dispose]: () => void guard.stdin.end() };
}

async function runGuarded(
  { command, cwd, env, inputPath, signal, onOutput, onStart }: CommandOptions,
  guard: Writable,
): Promise<CommandResult> {
  const input = isOnSshfs(inputPath) ? openLocalCopy(inputPath) : openForReading(inputPath);
  const stdio: StdioOptions = [input, 'pipe', 'pipe', guard];
  const child = spawn('/bin/sh', ['-c', LAUNCH_SCRIPT, 'sh', ...command], { cwd, env, stdio, detached: true });
  closeSync(input);
  if (child.pid) onStart?.(child.pid);
  const [stdout, combined] = [new HeadTailBuffer(), new HeadTailBuffer()];
  child.stdout?.on('data', (chunk: Buffer) => stdout.append(chunk));
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on('data', (chunk: Buffer) => {
      if (!combined.isTruncated) onOutput?.(chunk);
      combined.append(chunk);
    });
  }
  const killGroup = (name: NodeJS.Signals): void => void (child.pid && killProcessGroup(child.pid, name));
  let forceKillTimer: NodeJS.Timeout | undefined;
  using _listener = addAbortListener(signal, () => {
    killGroup(signal.reason in constants.signals ? signal.reason : 'SIGTERM');
    forceKillTimer = setTimeout(killGroup, FORCE_KILL_TIMEOUT_MS, 'SIGKILL');
  });
  const closed = new Promise((resolve) => child.once('close', resolve));
  try {
    const [code, signalName] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
    killGroup('SIGKILL');
    await Promise.race([closed, sleep(PIPE_CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    return {
      exitStatus: code ?? 128 + constants.signals[signalName],
      stdout: stdout.toString(),
      combinedOutput: combined.toString(),
    };
  } catch (error) {
    throw new TmuxqError(
      'launch-failed',
      `cannot run ${command[0]} in ${cwd}: ${getErrorMessage(error)}`,
      'check that directory',
    );
  } finally {
    clearTimeout(forceKillTimer);
    child.stdout?.destroy();
    child.stderr?.destroy();
    guard.write('\n');
  }
}

/** A descriptor on sshfs becomes unreadable when the mount reconnects. */
function openLocalCopy(path: string): number {
  const bytes = readFileBytes(path);
  const directory = mkdtempSync(join(tmpdir(), 'tmuxq-'));
  try {
    writeFileSync(join(directory, 'input'), bytes);
    return openForReading(join(directory, 'input'));
  } finally {
    rmSync(directory, { recursive: true });
  }
}

/** Keeps the start and the end of a stream of any length. */
class HeadTailBuffer {
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #headBytes = 0;
  #tailBytes = 0;
  #droppedBytes = 0;

  get isTruncated(): boolean {
    return this.#droppedBytes > 0;
  }

  append(chunk: Buffer): void {
    if (this.#headBytes < OUTPUT_RETENTION_BYTES) {
      this.#head.push(chunk);
      this.#headBytes += chunk.length;
      return;
    }
    this.#tail.push(chunk);
    this.#tailBytes += chunk.length;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= OUTPUT_RETENTION_BYTES) {
      const droppedBytes = this.#tail.shift()?.length ?? 0;
      this.#tailBytes -= droppedBytes;
      this.#droppedBytes += droppedBytes;
    }
  }

  toString(): string {
    const gap = Buffer.from(this.isTruncated ? `\n[${this.#droppedBytes} bytes of output left out]\n` : '');
    return Buffer.concat([...this.#head, gap, ...this.#tail]).toString();
  }
}
