/* In the bundles this replaces `performance.now`, whose first use loads Node's perf_hooks and costs a command about 2 ms. */
const getMonotonicTimeMs = (): number => process.uptime() * 1000;

export { getMonotonicTimeMs as 'performance.now' };
