/*
 * The dot-files in active/<agent>/. They hold no task state, and their keys are a stored format. Agents can write
 * there too, so nothing that is read from one is executed, and a damaged one reads as absent.
 */

import { rmSync } from 'node:fs';
import { readJsonFile, writeJsonFile } from '../system/json-file.ts';
import type { ProcessIdentity } from '../system/processes.ts';

/** An agent's CLI and roles, written when it is started or adopted. */
export interface AgentRecord {
  /** `unknown` if it was never started, adopted or stopped in this root. */
  lifecycle: 'unknown' | 'started' | 'stopped';
  cli?: string;
  roles?: string[];
  startedAt?: number;
  /** `up` is resuming its conversation, and will start a new one if the program exits. */
  isResuming?: boolean;
  /** It was stopped and the team file does not name it, so it has left the team. */
  isRemoved?: boolean;
  /** The tmux server of its pane. `mounted` means that `host` has the root on sshfs. */
  server?: { pid: number; socket: string; host?: string; mounted?: boolean };
}

interface StoredAgent extends Pick<AgentRecord, 'cli' | 'roles' | 'server'> {
  since?: number;
  resuming?: boolean;
  stopped?: boolean;
  gone?: boolean;
}

/** A comment gives the key's name in `TurnState`. Times are in milliseconds since the epoch. */
export interface StoredTurn {
  event?: 'launched' | 'prompted' | 'continued' | 'completed' | 'errored' | 'interrupted' | 'resumed';
  time?: number;
  conversation?: string;
  transcript?: string;
  /** `hasHistory` */
  used?: boolean;
  /** `hasHooks` */
  hooked?: boolean;
  /** `initiator`, if that is the user */
  person?: { holding?: string };
  /** `cooldownEndsAt` */
  quietUntil?: number;
  background?: boolean;
  /** `resumedAt` */
  restedUntil?: number;
}

/** See `parseDelivery` for the meaning of each key. */
export interface StoredDelivery {
  claim?: string;
  task?: string;
  time?: number;
  reminded?: boolean;
  retries?: number;
}

interface StoredRecords {
  agent: StoredAgent;
  turn: StoredTurn;
  delivery: StoredDelivery;
  /** When the dispatcher found it crashed, and the `startedAt` of the run after which it gave up. */
  crashes: { times?: number[]; abandoned?: number };
  paused: { time?: number };
  /** The command that a `work` loop is running, and the id of its task. */
  command: Partial<ProcessIdentity> & { task?: string };
}

type RecordKind = keyof StoredRecords;

export function readRecord<Kind extends RecordKind>(root: string, agent: string, kind: Kind): StoredRecords[Kind] {
  return readJsonFile(`${root}/active/${agent}/.${kind}.json`);
}

export function writeRecord<Kind extends RecordKind>(
  root: string,
  agent: string,
  kind: Kind,
  record: StoredRecords[Kind],
): void {
  writeJsonFile(root, `active/${agent}`, `.${kind}.json`, record);
}

export function removeRecord(root: string, agent: string, kind: RecordKind): void {
  rmSync(`${root}/active/${agent}/.${kind}.json`, { force: true });
}

export function readAgentRecord(root: string, agent: string): AgentRecord {
  const { cli, roles, since, resuming, stopped, gone, server } = readRecord(root, agent, 'agent');
  const lifecycle = stopped ? 'stopped' : stopped === false ? 'started' : 'unknown';
  return { lifecycle, cli, roles, startedAt: since, isResuming: resuming, isRemoved: gone, server };
}

/** Skips a write that would change nothing, since each one wakes the watchers. */
export function writeAgentRecord(root: string, agent: string, record: AgentRecord): void {
  const { lifecycle, cli, roles, startedAt, isResuming, isRemoved, server } = record;
  const stopped = lifecycle === 'unknown' ? undefined : lifecycle === 'stopped';
  const stored = { cli, roles, since: startedAt, stopped, resuming: isResuming, gone: isRemoved, server };
  if (JSON.stringify(stored) !== JSON.stringify(readRecord(root, agent, 'agent')))
    writeRecord(root, agent, 'agent', stored);
}

export function isAgentPaused(root: string, agent: string): boolean {
  return readRecord(root, agent, 'paused').time !== undefined;
}

export function setAgentPaused(root: string, agent: string, isPaused: boolean): void {
  if (isPaused) writeRecord(root, agent, 'paused', { time: Date.now() });
  else removeRecord(root, agent, 'paused');
}
