/* Lets a long-running process outlast a dropped sshfs mount. On a local disk these errors are permanent, and are thrown. */

import { lstatSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorMessage, hasErrorCode, isConnectionError } from './errors.ts';
import { assertMounted, isOnSshfs } from './sshfs.ts';

export const RECONNECTION_INTERVAL_MS = 500;

export interface RetryOptions {
  signal?: AbortSignal;
  log?: (line: string) => void;
}

/** Returns whether `error` is due to a dropped mount at `root`. It may be any error, such as git's or a missing task. */
export function isDisconnection(root: string, error: unknown): boolean {
  if (!isOnSshfs(root)) return false;
  // EPERM is sshfs's code for any other failure, such as a directory handle of the lost connection; a denied access is
  // EACCES. Node's `rm` has no code for EIO.
  const isUnspecific = hasErrorCode(error, 'EPERM') || (error as NodeJS.ErrnoException | undefined)?.syscall === 'rm';
  return isConnectionError(error) || isUnspecific || !isConnected(root);
}

/** Returns undefined if `action` fails because the mount at `root` has dropped. */
export function ignoreDisconnection<T>(root: string, action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (isDisconnection(root, error)) return undefined;
    throw error;
  }
}

/** Runs `action` again each time that the mount at `root` has dropped and returned. After an abort it throws the error. */
export async function retryAfterDisconnection<T>(
  root: string,
  { signal, log }: RetryOptions,
  action: () => T | Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await action();
    } catch (error) {
      if (!isDisconnection(root, error)) throw error;
      // An error that persists while the mount answers is logged once.
      const isLogged = attempt === 1 || !isConnected(root);
      if (isLogged) log?.(`waiting for the mount of ${root}: ${getErrorMessage(error)}`);
      do await sleep(RECONNECTION_INTERVAL_MS);
      while (!signal?.aborted && !isConnected(root));
      if (signal?.aborted) throw error;
      if (isLogged) log?.(`the mount of ${root} is back`);
    }
  }
}

function isConnected(root: string): boolean {
  try {
    assertMounted(root);
    lstatSync(root);
    return true;
  } catch (error) {
    return !isConnectionError(error);
  }
}
