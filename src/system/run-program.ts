/* Runs a program for its output, or on the user's terminal. `run-command.ts` runs the user's own commands. */

import { type ExecFileOptions, execFile, type SpawnOptions, spawn } from 'node:child_process';
import { addAbortListener } from 'node:events';
import { STOP_SIGNALS } from './signals.ts';

export interface ProgramResult {
  stdout: string;
  stderr: string;
  /** Set if the program did not start or did not exit with status 0. After the timeout, it has `killed`. */
  error?: Error & { killed?: boolean };
}

export function runProgram(
  program: string,
  args: string[],
  { input, ...options }: Pick<ExecFileOptions, 'env' | 'timeout'> & { input?: string } = {},
): Promise<ProgramResult> {
  const settings = { ...options, maxBuffer: Number.POSITIVE_INFINITY, killSignal: 'SIGKILL' } as const;
  return new Promise<ProgramResult>((resolve) => {
    const child = execFile(program, args, settings, (error, stdout, stderr) => {
      // The timeout discards unread output, and Node reports no error if the program had already succeeded.
      const isTruncated = !error && !child.stdout?.readableEnded;
      resolve({ stdout, stderr, error: isTruncated ? createTimeoutError(program) : (error ?? undefined) });
    });
    child.stdin?.on('error', () => {}).end(input);
  }).catch((error: Error) => ({ stdout: '', stderr: '', error }));
}

function createTimeoutError(program: string): Error {
  return Object.assign(new Error(`the output of ${program} was not read before its timeout`), { killed: true });
}

/**
 * Returns whether `program` exited with status 0 without being stopped. A stop signal to this process stops it, as
 * `signal` does, since it would otherwise share the terminal with the user's shell.
 */
export async function runOnTerminal(
  program: string,
  args: string[],
  { stdio = 'inherit', signal }: Pick<SpawnOptions, 'stdio' | 'signal'> = {},
): Promise<boolean> {
  const child = spawn(program, args, { stdio });
  using _listener = signal && addAbortListener(signal, () => child.kill());
  const handleSignal = (name: NodeJS.Signals): void => {
    child.kill();
    // Without another listener, the signal then has its default effect.
    if (process.listenerCount(name) === 1) process.off(name, handleSignal).kill(process.pid, name);
  };
  for (const name of STOP_SIGNALS) process.on(name, handleSignal);
  const status = await new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
  for (const name of STOP_SIGNALS) process.off(name, handleSignal);
  return status === 0 && !child.killed;
}
