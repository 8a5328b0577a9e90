import { spawn } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { killProcessGroup } from '../system/processes.ts';

const STDERR_CLOSE_DELAY_MS = 100;
const STDERR_HEAD_LENGTH = 300;
const STDERR_TAIL_LENGTH = 200;

interface NotifyCommandOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  input: string;
  /** Kills the command's process group. */
  timeout: AbortSignal;
}

/** Returns undefined if the shell line `command` succeeds, else the cause and its stderr. Throws if it cannot start. */
export async function runNotifyCommand(
  command: string,
  { cwd, env, input, timeout }: NotifyCommandOptions,
): Promise<string | undefined> {
  const child = spawn('/bin/sh', ['-c', command], { cwd, env, stdio: ['pipe', 'ignore', 'pipe'], detached: true });
  await once(child, 'spawn');
  child.stdin.on('error', () => {}).end(input);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    stderr = truncateStderr(stderr + chunk);
  });
  // A background process of the command may keep the pipe open.
  child.once('exit', () => setTimeout(() => child.stderr.destroy(), STDERR_CLOSE_DELAY_MS).unref());
  using _listener = addAbortListener(timeout, () => child.pid && killProcessGroup(child.pid, 'SIGKILL'));
  const [status, signal] = await once(child, 'close');
  const cause = timeout.aborted ? 'it did not end in time' : `it ended with ${signal ?? `status ${status}`}`;
  return status === 0 ? undefined : formatFailure(cause, stderr);
}

/** Keeps both ends, since some programs print the cause first and others last. */
function truncateStderr(stderr: string): string {
  if (stderr.length <= STDERR_HEAD_LENGTH + STDERR_TAIL_LENGTH) return stderr;
  return `${stderr.slice(0, STDERR_HEAD_LENGTH)}…${stderr.slice(-STDERR_TAIL_LENGTH)}`;
}

function formatFailure(cause: string, stderr: string): string {
  const detail = stripVTControlCharacters(stderr)
    .trim()
    .replace(/\s*\n\s*/g, ' | ');
  return detail ? `${cause}: ${detail}` : cause;
}
