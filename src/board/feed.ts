/* Reads what the board shows, again after each change. */

import { setTimeout as sleep } from 'node:timers/promises';
import { loadTeam } from '../config/team.ts';
import type { QueueContext } from '../queue/context.ts';
import { runWatchLoop } from '../queue/watch.ts';
import { type BranchSummary, createBranchSummaryReader } from '../status/branch-summary.ts';
import { createSnapshotCollector, type SystemSnapshot } from '../status/collect.ts';
import { getDirectorySignature } from '../status/finished-tasks.ts';
import { IdleDetector } from '../status/idle.ts';
import { type Board, type FinishedSummary, readFinishedSummary, toBoard } from '../status/status.ts';

const FRAME_INTERVAL_MS = 100;
/** A large done/ is slow to list, so that takes at most this share of the time. */
const MAX_LISTING_DUTY_CYCLE = 1 / 10;
/** The board of an idle team changes only in the ages that it shows, and in the timeouts of waiting tasks. */
const MAX_IDLE_SNAPSHOT_AGE_MS = 60_000;

export interface FeedOptions {
  signal: AbortSignal;
  onUpdate: (board: Board, system: SystemSnapshot) => void;
  /** Without it, an error ends the feed. */
  onError?: (error: unknown) => void;
  latestTaskCount?: number;
}

export class BoardFeed {
  readonly #queue: QueueContext;
  #requestIteration = (): void => {};

  constructor(queue: QueueContext) {
    this.#queue = queue;
  }

  /** For a change that no watched file shows. */
  requestUpdate(): void {
    this.#requestIteration();
  }

  async run({ signal, onUpdate, onError, latestTaskCount }: FeedOptions): Promise<void> {
    const queue = this.#queue;
    const collectSnapshot = createSnapshotCollector(queue);
    const finishedReader = new FinishedSummaryReader(queue, latestTaskCount);
    const readBranches = createBranchSummaryReader(queue);
    let { teamChangedAt } = queue;
    const idleDetector = new IdleDetector(queue, MAX_IDLE_SNAPSHOT_AGE_MS);
    await runWatchLoop(queue, signal, async (watchContext) => {
      this.#requestIteration = watchContext.requestUrgentIteration;
      if (finishedReader.isCurrent && idleDetector.isUnchanged(watchContext)) return false;
      try {
        const system = await idleDetector.collectSnapshot(watchContext, () => collectSnapshot(watchContext));
        // `refreshTeam` keeps the old commands, but this context runs none and compares the running team with the file.
        if (queue.teamChangedAt !== teamChangedAt)
          queue.team = await Promise.try(loadTeam, queue.root).catch(() => queue.team);
        teamChangedAt = queue.teamChangedAt;
        const branches = readBranches();
        onUpdate(toBoard(queue, system, finishedReader.read(branches), branches), system);
      } catch (error) {
        if (!onError) throw error;
        onError(error);
      }
      return sleep(FRAME_INTERVAL_MS, false);
    });
  }
}

/** Lists done/ again only if its signature shows that it may have changed. */
class FinishedSummaryReader {
  /** False if the last `read` returned a summary that may be out of date. */
  isCurrent = true;
  readonly #queue: QueueContext;
  readonly #taskCount?: number;
  #cache?: { summary: FinishedSummary; signature?: string; nextReadAt: number };

  constructor(queue: QueueContext, taskCount?: number) {
    this.#queue = queue;
    this.#taskCount = taskCount;
  }

  /** A merge changes a task's trail and `unmerged`, but not its directory. */
  read({ unmerged }: BranchSummary): FinishedSummary {
    const startedAt = performance.now();
    const signature = getDirectorySignature(this.#queue)?.concat(...unmerged.map(({ id }) => `/${id}`));
    const cache = this.#cache;
    this.isCurrent = signature !== undefined && signature === cache?.signature;
    if (cache && (this.isCurrent || startedAt < cache.nextReadAt)) return cache.summary;
    const summary = readFinishedSummary(this.#queue, this.#taskCount);
    const nextReadAt = startedAt + (performance.now() - startedAt) / MAX_LISTING_DUTY_CYCLE;
    this.#cache = { summary, signature, nextReadAt };
    return summary;
  }
}
