/* Limits the CPU time of a watch loop beside a fast `work` loop or an import. Agents alone change too few tasks for it to apply. */

/** A burst is more changed tasks than this within `BURST_WINDOW_MS`. */
const MAX_UNTHROTTLED_TASK_COUNT = 5;
const BURST_WINDOW_MS = 1000;
/** During a burst, a token bucket of `BUCKET_MS` holds the iterations to this share of one core. */
const MAX_CPU_SHARE = 1 / 20;
const BUCKET_MS = 200;
const MAX_DELAY_MS = 1000;

export class Throttle {
  /** True from when a burst has emptied the bucket until that burst ends. */
  isThrottling = false;
  /** By task id, when an iteration last saw it change. `now` is always on the monotonic clock. */
  readonly #changeTimes = new Map<string, number>();
  #balanceMs = BUCKET_MS;
  #updatedAt?: number;

  /** Records an iteration that ended at `now`, handled `changedIds` and used `cpuTimeMs`. */
  recordIteration(changedIds: Iterable<string>, cpuTimeMs: number, now: number): void {
    for (const [id, time] of this.#changeTimes) if (now - time > BURST_WINDOW_MS) this.#changeTimes.delete(id);
    for (const id of changedIds) this.#changeTimes.set(id, now);
    const isBurst = this.#changeTimes.size > MAX_UNTHROTTLED_TASK_COUNT;
    this.#balanceMs = isBurst
      ? Math.max(this.#getBalanceMs(now) - cpuTimeMs, -MAX_DELAY_MS * MAX_CPU_SHARE)
      : BUCKET_MS;
    this.#updatedAt = now;
    this.isThrottling = isBurst && (this.isThrottling || this.#balanceMs < 0);
  }

  /** Returns how long to wait before the next iteration. */
  getDelayMs(now: number): number {
    return Math.max(0, -this.#getBalanceMs(now) / MAX_CPU_SHARE);
  }

  #getBalanceMs(now: number): number {
    return Math.min(this.#balanceMs + (now - (this.#updatedAt ?? now)) * MAX_CPU_SHARE, BUCKET_MS);
  }
}
