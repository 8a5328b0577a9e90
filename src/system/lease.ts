/*
 * A lease gives one long-running process a role: the reporting dispatcher holds the one in `active/`, and a `work` loop
 * the one in its agent's directory. Unlike a lock it expires, so its holder must check it before each action.
 */

import { rmSync } from 'node:fs';
import { ignoreNotFound } from './errors.ts';
import { readHeartbeatAgeMs, writeHeartbeat } from './heartbeat.ts';
import { readJsonFile, writeJsonFile } from './json-file.ts';
import { getProcessStatus, identifyProcess, type ProcessIdentity } from './processes.ts';

const FILE_NAME = '.running.json';
export const LEASE_RENEWAL_INTERVAL_MS = 5000;
const LEASE_EXPIRY_MS = 4 * LEASE_RENEWAL_INTERVAL_MS;
export const DISPATCHER_LEASE_DIRECTORY = 'active';

let ownIdentity: ProcessIdentity | undefined;

/** Returns undefined if the lease in `directory`, a path relative to `root`, is absent, expired or its holder has exited. */
export function getLeaseHolderPid(root: string, directory: string): number | undefined {
  const path = `${root}/${directory}/${FILE_NAME}`;
  if (getAgeMs(path) > LEASE_EXPIRY_MS) return undefined;
  const identity = readJsonFile<ProcessIdentity>(path);
  return getProcessStatus(identity) === 'exited' ? undefined : identity.pid;
}

/** Returns whether the local process `pid` holds the lease. A holder on another host may have the same pid. */
export function isLeaseHeldBy(root: string, directory: string, pid: number): boolean {
  if (getLeaseHolderPid(root, directory) !== pid) return false;
  return getProcessStatus(readJsonFile<ProcessIdentity>(`${root}/${directory}/${FILE_NAME}`)) !== 'unreachable';
}

/** Does not wait. Returns false if another process holds the lease. */
export function acquireOrRenewLease(root: string, directory: string): boolean {
  const path = `${root}/${directory}/${FILE_NAME}`;
  if (!isOwnLease(path)) {
    if (getLeaseHolderPid(root, directory) !== undefined) return false;
    writeJsonFile(root, directory, FILE_NAME, identifyProcess());
  }
  if (getAgeMs(path) > LEASE_RENEWAL_INTERVAL_MS) ignoreNotFound(() => writeHeartbeat(path));
  return true;
}

export function releaseLease(root: string, directory: string): void {
  const path = `${root}/${directory}/${FILE_NAME}`;
  if (isOwnLease(path)) rmSync(path, { force: true });
}

function getAgeMs(path: string): number {
  return readHeartbeatAgeMs(path) ?? Number.POSITIVE_INFINITY;
}

function isOwnLease(path: string): boolean {
  const { pid, namespace, startTicks } = readJsonFile<ProcessIdentity>(path);
  ownIdentity ??= identifyProcess();
  return pid === ownIdentity.pid && namespace === ownIdentity.namespace && startTicks === ownIdentity.startTicks;
}
