import { EXIT_STATUS } from './errors.ts';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Aborts on SIGINT, SIGTERM or SIGHUP, with that name as the reason. A repeated SIGINT or SIGTERM exits at once. */
export function createStopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of STOP_SIGNALS) {
    process.on(name, () =>
      controller.signal.reason === name && name !== 'SIGHUP' ? process.exit(EXIT_STATUS.error) : controller.abort(name),
    );
  }
  return controller.signal;
}
