/* Identifies a process across pid reuse, reboots, PID namespaces and hosts. */
import { readFileSync, readlinkSync } from 'node:fs';
import { hasErrorCode } from './errors.ts';

export interface ProcessIdentity {
  pid: number;
  /** Where `pid` is valid: on Linux the boot and the PID namespace, and elsewhere the name of the platform. */
  namespace?: string;
  /** Linux only: the start time in clock ticks since boot. */
  startTicks?: string;
}

/**
 * `running` is the very process. `pid-in-use` may be another one with the same pid, as on macOS.
 * `unreachable` is in another PID namespace, boot or host, where only a heartbeat can tell.
 */
export type ProcessStatus = 'running' | 'pid-in-use' | 'exited' | 'unreachable';

let ownNamespace: string | undefined;

export function identifyProcess(pid = process.pid): ProcessIdentity {
  return { pid, namespace: getNamespace(), startTicks: readProcessStat(pid)?.startTicks };
}

export function getProcessStatus({ pid, namespace, startTicks }: Partial<ProcessIdentity>): ProcessStatus {
  if (namespace !== undefined && namespace !== getNamespace()) return 'unreachable';
  if (!isProcessAlive(pid)) return 'exited';
  const actual = startTicks === undefined ? undefined : readProcessStat(pid)?.startTicks;
  if (actual === undefined) return 'pid-in-use';
  return actual === startTicks ? 'running' : 'exited';
}

export function isProcessAlive(pid: unknown): pid is number {
  try {
    if (typeof pid !== 'number' || pid <= 0 || !process.kill(pid, 0)) return false;
  } catch (error) {
    return hasErrorCode(error, 'EPERM');
  }
  // A zombie still accepts signals, and on Linux tmux can leave one unreaped for a long time.
  return process.platform !== 'linux' || (readProcessStat(pid)?.state ?? 'Z') !== 'Z';
}

export function getHostName(): string {
  return process.getBuiltinModule('node:os').hostname();
}

function getNamespace(): string | undefined {
  if (process.platform !== 'linux') ownNamespace ??= process.platform;
  ownNamespace ??= readProcFile(() => {
    const bootId = readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').slice(0, 8);
    return `${bootId}-${readlinkSync('/proc/self/ns/pid').replace(/\D/g, '')}`;
  });
  return ownNamespace;
}

function readProcessStat(pid: number): { state?: string; startTicks?: string } | undefined {
  const text = readProcFile(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  return fields && { state: fields[0], startTicks: fields[19] };
}

/** Returns undefined where /proc is absent, the process has exited, or access is denied. */
export function readProcFile<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Signals the process group of `pid`, which this process or its team started. */
export function killProcessGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    // macOS reports EPERM for a group that holds only zombies.
    if (!hasErrorCode(error, 'ESRCH', 'EPERM')) throw error;
  }
}
