/*
 * A lock between processes that needs only a directory. Each contender creates a file of its own and then lists the
 * others', so at most one finds itself alone. The file names its owner, so that a killed owner's lock is freed at once.
 */

import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, rmSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDisconnection, RECONNECTION_INTERVAL_MS } from './disconnection.ts';
import { ignoreNotFound, ignoreSystemError, TmuxqError } from './errors.ts';
import { lstatIfExists, readTextFile } from './files.ts';
import { readHeartbeatAgeMs, writeHeartbeat } from './heartbeat.ts';
import { waitUntil } from './polling.ts';
import { getProcessStatus, identifyProcess, type ProcessStatus } from './processes.ts';
import { assertMounted } from './sshfs.ts';

/** Applies only to an owner that cannot be identified, such as one in a sandbox or on another host. */
const LOCK_EXPIRY_MS = 10_000;
const ACQUISITION_TIMEOUT_MS = 10 * 60_000;

export interface LockOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Runs `action` while holding the lock `name` in `directory`. Throws if it is not acquired within `timeoutMs`. */
export async function withLock<T>(
  directory: string,
  name: string,
  action: () => Promise<T>,
  { timeoutMs = ACQUISITION_TIMEOUT_MS, signal }: LockOptions = {},
): Promise<T> {
  const prefix = `.lock-${createHash('sha1').update(name).digest('hex').slice(0, 8)}-`;
  const ownPath = join(directory, prefix + randomUUID());
  const tryAcquire = (): boolean => {
    writeFileSync(ownPath, JSON.stringify(identifyProcess()));
    const paths = readdirSync(directory).flatMap((each) => (each.startsWith(prefix) ? join(directory, each) : []));
    const others = paths.filter((path) => path !== ownPath);
    if (others.length === 0) return true;
    for (const path of [ownPath, ...others.filter(isAbandoned)]) rmSync(path, { force: true });
    return false;
  };
  using _ownFile = { [Symbol.dispose]: () => removeLockFile(directory, ownPath) };
  // The random interval keeps two contenders from backing off in step.
  const isAcquired = await waitUntil(tryAcquire, { timeoutMs, signal, intervalMs: () => 20 + Math.random() * 60 });
  if (!isAcquired && signal?.aborted) throw new TmuxqError('aborted', `stopped while waiting for the lock on ${name}`);
  if (!isAcquired)
    throw new TmuxqError(
      'lock-timeout',
      `the lock on ${name} was not released within ${timeoutMs / 1000} s`,
      `its owner is named in ${directory}/${prefix}*`,
    );
  using _heartbeat = setInterval(() => ignoreSystemError(() => writeHeartbeat(ownPath)), LOCK_EXPIRY_MS / 10);
  return await action();
}

/** A file that outlasted a dropped mount would hold the lock for as long as this process runs, so removal is retried. */
function removeLockFile(directory: string, path: string): void {
  try {
    assertMounted(directory);
    // On a read-only filesystem `unlink` fails even for a missing file, and would hide the error of the write.
    if (lstatIfExists(path)) ignoreNotFound(() => unlinkSync(path));
  } catch (error) {
    if (!isDisconnection(directory, error)) throw error;
    setTimeout(() => ignoreSystemError(() => removeLockFile(directory, path)), RECONNECTION_INTERVAL_MS).unref();
  }
}

function isAbandoned(path: string): boolean {
  const status = getOwnerStatus(path);
  if (status === 'running' || status === 'exited') return status === 'exited';
  return (readHeartbeatAgeMs(path) ?? 0) > LOCK_EXPIRY_MS;
}

function getOwnerStatus(path: string): ProcessStatus {
  try {
    return getProcessStatus(JSON.parse(readTextFile(path)));
  } catch {
    // The owner has created the file and not yet written to it.
    return 'unreachable';
  }
}
