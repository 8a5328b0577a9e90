import { expect, test } from 'vitest';
import { Throttle } from '../../src/queue/throttle.ts';

/** Runs iterations of 30 ms for a minute, each as soon as a task has changed and the throttle allows. */
function simulate(tasksPerSecond: number, throttle = new Throttle()) {
  const delays = [];
  let [now, seenCount] = [0, 0];
  while (now < 60_000) {
    now = Math.max(now, (1000 * (seenCount + 1)) / tasksPerSecond);
    delays.push(throttle.getDelayMs(now));
    now += delays.at(-1);
    const ids = [];
    while (1000 * (seenCount + 1) <= now * tasksPerSecond + 1e-6) ids.push(`t${seenCount++}`);
    now += 30;
    throttle.recordIteration(ids, 30, now);
  }
  return { now, cpuShare: (30 * delays.length) / now, maxDelayMs: Math.max(...delays) };
}

test('a few tasks a second are never delayed, whatever an iteration costs', () => {
  expect(simulate(4).maxDelayMs).toBe(0);
});

test.each([20, 200])('at %d tasks a second, the iterations keep to about a twentieth of a core', (tasksPerSecond) => {
  const { cpuShare, maxDelayMs } = simulate(tasksPerSecond);
  expect(cpuShare).toBeLessThan(0.06);
  expect(maxDelayMs).toBeLessThanOrEqual(1000);
});

test('a second after a burst, nothing is delayed', () => {
  const throttle = new Throttle();
  const { now } = simulate(200, throttle);
  expect(throttle.getDelayMs(now)).toBeGreaterThan(0);
  throttle.recordIteration(['single'], 500, now + 1001);
  expect(throttle.getDelayMs(now + 1001)).toBe(0);
});
