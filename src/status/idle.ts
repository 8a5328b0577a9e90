/* While a team is idle, a few stats show that a new snapshot would be the same as the last. They need no call of tmux. */

import { isInUserCooldown } from '../agents/availability.ts';
import type { Agent } from '../agents/inspect.ts';
import { TEAM_FILE } from '../config/team.ts';
import { getBacklog } from '../queue/backlog.ts';
import type { QueueContext } from '../queue/context.ts';
import type { WatchContext } from '../queue/watch.ts';
import { lstatIfExists } from '../system/files.ts';
import { isProcessAlive } from '../system/processes.ts';
import { getClockOffsetMs } from '../system/sshfs.ts';
import { TERMINAL_LOCATIONS } from '../task/location.ts';
import { findLeaseHolder } from '../tmux/ownership.ts';
import type { SystemSnapshot } from './collect.ts';

/** How long a snapshot is used at most, since a timeout or a change of the tmux layout shows in no stat. */
const MAX_SNAPSHOT_AGE_MS = 15_000;
/** Covers the debounces and retries that follow a change. */
const MIN_IDLE_DELAY_MS = 3000;
/** Linux sets a terminal's mtime at most once in 8 s, so only an older one is sure to change with the next output. */
const TERMINAL_MTIME_RESOLUTION_MS = 9000;

export class IdleDetector {
  readonly #queue: QueueContext;
  readonly #maxAgeMs: number;
  /** `expiresAt` is on the monotonic clock. */
  #idle?: { agents: Agent[]; changeCount: number; signature: string; expiresAt: number };
  /** `seenAt` is on the monotonic clock. */
  #lastChange = { count: 0, seenAt: Number.NEGATIVE_INFINITY };

  constructor(queue: QueueContext, maxAgeMs = MAX_SNAPSHOT_AGE_MS) {
    this.#queue = queue;
    this.#maxAgeMs = maxAgeMs;
  }

  /** Returns whether the team was idle in the last snapshot, and nothing has changed since. */
  isUnchanged({ getChangeCount }: WatchContext): boolean {
    const idle = this.#idle;
    return (
      idle?.changeCount === getChangeCount() &&
      performance.now() < idle.expiresAt &&
      idle.signature === this.#readSignature(idle.agents)
    );
  }

  /** Runs `collect`, and keeps what `isUnchanged` needs. */
  async collectSnapshot(watchContext: WatchContext, collect: () => Promise<SystemSnapshot>): Promise<SystemSnapshot> {
    const [changeCount, startedAt] = [watchContext.getChangeCount(), Date.now()];
    if (changeCount !== this.#lastChange.count) this.#lastChange = { count: changeCount, seenAt: performance.now() };
    const hasRecentChange = performance.now() - this.#lastChange.seenAt < MIN_IDLE_DELAY_MS;
    this.#idle = undefined;
    const system = await collect();
    const { agents } = system;
    const isOld = (path: string): boolean =>
      startedAt + getClockOffsetMs(path) - (lstatIfExists(path)?.mtimeMs ?? 0) > TERMINAL_MTIME_RESOLUTION_MS;
    if (!hasRecentChange && agents.every(isAgentIdle) && this.#listPaths(agents).every(isOld))
      this.#idle = {
        agents,
        changeCount,
        signature: this.#readSignature(agents),
        expiresAt: performance.now() + this.#maxAgeMs,
      };
    return system;
  }

  /** The directories are included, since a watcher sees no change from another host. */
  #listPaths(agents: Agent[]): string[] {
    const { root } = this.#queue;
    const locations = [...getBacklog(this.#queue).listLocations(), ...TERMINAL_LOCATIONS];
    const names = [
      TEAM_FILE,
      'active',
      ...agents.map(({ name }) => `active/${name}`),
      ...locations.map(({ directory }) => directory),
    ];
    return [...names.map((name) => `${root}/${name}`), ...agents.flatMap(({ pane }) => pane?.tty || [])];
  }

  #readSignature(agents: Agent[]): string {
    const { root } = this.#queue;
    return [
      findLeaseHolder(root),
      ...this.#listPaths(agents).map((path) => lstatIfExists(path)?.mtimeMs),
      ...agents.map(({ name, pane }) => (pane ? isProcessAlive(pane.pid) : findLeaseHolder(root, name))),
    ].join();
  }
}

/** In any other state, time alone changes what an agent needs. */
function isAgentIdle(agent: Agent): boolean {
  return (
    ['ready', 'paused', 'stopped'].includes(agent.state) && agent.heldTasks.length === 0 && !isInUserCooldown(agent)
  );
}
