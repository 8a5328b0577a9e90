/* A heartbeat is the mtime of a file. On sshfs it is by the server's clock, so the hosts' clocks need not agree. */

import { closeSync, constants, lutimesSync, openSync, writeSync } from 'node:fs';
import { lstatIfExists } from './files.ts';
import { getClockOffsetMs, isOnSshfs } from './sshfs.ts';

/** `path` must hold a JSON object. It is never created. */
export function writeHeartbeat(path: string): void {
  if (!isOnSshfs(path)) return void lutimesSync(path, new Date(), new Date());
  // The server dates a write, where `utimes` would send this host's time.
  const descriptor = openSync(path, constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    writeSync(descriptor, '{');
  } finally {
    closeSync(descriptor);
  }
}

/** Returns undefined for a missing file. A time in the future counts as old, since the clock has then stepped back. */
export function readHeartbeatAgeMs(path: string): number | undefined {
  const offsetMs = getClockOffsetMs(path);
  // The stat blocks for as long as a network is down, and that time must not count in either direction.
  const startedAt = Date.now() + offsetMs;
  const mtimeMs = lstatIfExists(path)?.mtimeMs;
  return mtimeMs === undefined ? undefined : Math.max(0, startedAt - mtimeMs, mtimeMs - (Date.now() + offsetMs));
}
