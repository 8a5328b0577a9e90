/* The program in the dispatcher's pane. It is a shell script, since a second Node process would nearly double the memory. */

import { EXECUTABLE_PATH } from '../config/install.ts';

/** The dispatcher is mostly idle, and V8's largest heap sizes and its optimizing compilers would cost it about 20 MiB. */
export const DISPATCHER_V8_FLAGS = ['--optimize-for-size', '--no-turbofan', '--no-maglev'];
/** A run that lasts this long also resets the backoff. */
const MAX_BACKOFF_SECONDS = 60;

/**
 * Each child runs in the background, since only `wait` lets a trap run at once. The child gets SIGHUP because Ctrl-C
 * also reaches it directly, and a second SIGINT would skip its clean-up.
 */
const WATCHDOG_SCRIPT = `
is_stopping= child= backoff=1
stop_child() { is_stopping=1; kill -s HUP $child 2>/dev/null; }
run_child() { "$@" & child=$!; [ -z "$is_stopping" ] || stop_child; wait $child 2>/dev/null; status=$? child=; }
trap stop_child INT TERM HUP
while [ -z "$is_stopping" ]; do
  started_at=$(command -p date +%s)
  run_child "$@"
  [ -z "$is_stopping" ] || break
  [ $(($(command -p date +%s) - started_at)) -le ${MAX_BACKOFF_SECONDS} ] || backoff=1
  if [ $status -gt 128 ] && [ $status -lt 160 ]; then cause=SIG$(kill -l $status); else cause="status $status"; fi
  echo "$(command -p date +%T) the dispatcher ended with $cause; restarting it in $backoff s"
  run_child command -p sleep $backoff
  backoff=$((2 * backoff < ${MAX_BACKOFF_SECONDS} ? 2 * backoff : ${MAX_BACKOFF_SECONDS}))
done
until wait; do :; done`;

/** Returns a command that runs `tmuxq dispatch`, and restarts it until the pane is closed. */
export function getWatchdogCommand(): string[] {
  return [
    '/bin/sh',
    '-c',
    WATCHDOG_SCRIPT,
    'tmuxq-watchdog',
    process.execPath,
    ...DISPATCHER_V8_FLAGS,
    EXECUTABLE_PATH,
    'dispatch',
  ];
}
