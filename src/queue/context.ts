import { findRoot } from '../config/root.ts';
import { type AgentSpec, EMPTY_TEAM, getTeamCommands, loadTeam, TEAM_FILE, type Team } from '../config/team.ts';
import { getErrorMessage } from '../system/errors.ts';
import { lstatIfExists } from '../system/files.ts';
import {
  type AgentRouting,
  type Routing,
  readRegistration,
  readSavedRouting,
  saveRouting,
  toRouting,
} from './routing.ts';

/** A paused worker makes no scans, and must not collect paths for ever. */
const MAX_CHANGED_PATH_COUNT = 10_000;

export type Logger = (line: string, commands?: string[]) => void;

/** A root with its team, and the caches of one process. Every function of the protocol takes it. */
export interface QueueContext {
  root: string;
  team: Team;
  routing: Routing;
  /** The ctime of the team file that `team` was read from. */
  teamChangedAt?: number;
  /** Set while a watcher runs: the paths in queue/ that have changed since the last scan. */
  changedPaths?: Set<string>;
  /** Counts the calls of `invalidateCaches`. */
  invalidationCount: number;
  /** See `defineCache`. A claim reads its task and its dependencies again, so a stale cache can cost only time. */
  caches: Map<object, unknown>;
}

/** Finds the root and reads its team file. */
export function loadQueue(givenRoot?: string): QueueContext {
  const root = findRoot(givenRoot);
  const teamChangedAt = getTeamChangeTime(root);
  const team = loadTeam(root);
  const routing = team === EMPTY_TEAM ? readSavedRouting(root) : saveRouting(root, team);
  return { root, team, routing, teamChangedAt, invalidationCount: 0, caches: new Map() };
}

/** For a `team` that was read earlier. `refreshTeam` then reads the file's current settings. */
export function createQueueContext(root: string, team: Team): QueueContext {
  return {
    root,
    team,
    routing: team.agents.length > 0 ? toRouting(team) : readSavedRouting(root),
    invalidationCount: 0,
    caches: new Map(),
  };
}

/** Applies a changed team file in a long-running process. Its commands stay, since an agent may be able to edit it. */
export function refreshTeam(queue: QueueContext, log?: Logger): void {
  const changedAt = getTeamChangeTime(queue.root);
  if (changedAt === queue.teamChangedAt || changedAt === undefined) return;
  queue.teamChangedAt = changedAt;
  try {
    const team = loadTeam(queue.root);
    if (team === EMPTY_TEAM) return;
    queue.team = { ...team, ...getTeamCommands(queue.team) };
    queue.routing = saveRouting(queue.root, team);
    queue.caches.clear();
  } catch (error) {
    log?.(`error: ${getErrorMessage(error)}`);
  }
}

function getTeamChangeTime(root: string): number | undefined {
  return lstatIfExists(`${root}/${TEAM_FILE}`)?.ctimeMs;
}

/** Returns a getter for a value that `create` makes once for each context, and again after its team has changed. */
export function defineCache<T>(create: (queue: QueueContext) => T): (queue: QueueContext) => T {
  return (queue) => queue.caches.getOrInsertComputed(create, () => create(queue)) as T;
}

/** Makes the next scan check every cached file, whatever the watcher has seen. */
export function invalidateCaches(queue: QueueContext): void {
  queue.invalidationCount += 1;
}

/** Makes the next scan read `path` again, without waiting for the watcher. */
export function markChanged(queue: QueueContext, path: string): void {
  const { root, changedPaths } = queue;
  if (changedPaths?.size === MAX_CHANGED_PATH_COUNT) {
    changedPaths.clear();
    invalidateCaches(queue);
  }
  if (`${path}/`.startsWith(`${root}/queue/`)) changedPaths?.add(path);
}

export function findAgentSpec(queue: QueueContext, name: string): AgentSpec | undefined {
  return queue.team.agents.find((spec) => spec.name === name);
}

/** For an agent that the team does not name, the roles are those that it was started with. */
export function getAgentRouting(queue: QueueContext, name: string): AgentRouting {
  return queue.routing.agents.find((agent) => agent.name === name) ?? readRegistration(queue.root, name).routing;
}
