/* The directory that a task file is in is its state. */
import { toAddress } from '../config/names.ts';

export const TERMINAL_STATES = ['done', 'failed', 'canceled'] as const;
export type TerminalState = (typeof TERMINAL_STATES)[number];
export type TaskState = TaskLocation['state'];

/** `directory` is relative to the root. */
export type TaskLocation =
  | { state: 'queued'; directory: string; address?: string; agent?: undefined }
  | { state: 'active' | 'blocked'; directory: string; agent: string; address?: undefined }
  | { state: TerminalState; directory: string; agent?: undefined; address?: undefined };

/** Every trail names the same few directories, several times. */
const locationsByDirectory = new Map<string, TaskLocation | undefined>();

export function getQueuedLocation(address?: string): TaskLocation {
  return { state: 'queued', directory: address ? `queue/${address}` : 'queue', address };
}

export function getActiveLocation(agent: string): TaskLocation {
  return { state: 'active', directory: `active/${agent}`, agent };
}

export function getBlockedLocation(agent: string): TaskLocation {
  return { state: 'blocked', directory: `active/${agent}/blocked`, agent };
}

export function getTerminalLocation(state: TerminalState): TaskLocation {
  return { state, directory: state === 'done' ? 'done' : `done/${state}` };
}

export const TERMINAL_LOCATIONS = TERMINAL_STATES.map(getTerminalLocation);

export function isTerminalState(state: string): state is TerminalState {
  return (TERMINAL_STATES as readonly string[]).includes(state);
}

/** Returns undefined if `directory` is not one that holds tasks. The result keeps its letter case. */
export function parseLocation(directory: string): Readonly<TaskLocation> | undefined {
  return locationsByDirectory.getOrInsertComputed(directory, matchLocation);
}

function matchLocation(directory: string): TaskLocation | undefined {
  const name = toAddress(directory.split('/')[1] ?? '');
  const named = name ? [getQueuedLocation(name), getActiveLocation(name), getBlockedLocation(name)] : [];
  const normalized = directory.normalize().toLowerCase();
  const location = [getQueuedLocation(), ...TERMINAL_LOCATIONS, ...named].find((each) => each.directory === normalized);
  return location && { ...location, directory };
}

export function getTaskPath(root: string, location: TaskLocation, id: string): string {
  return `${root}/${location.directory}/${id}.md`;
}
