import { realpathSync } from 'node:fs';
import which from 'which';
import type { Adapter } from '../adapters/adapter.ts';
import { EXECUTABLE_PATH } from '../config/install.ts';
import { runProgram } from '../system/run-program.ts';

/**
 * Whether the commands of the adopted process `pid` find this installation of tmuxq on their PATH, and the Node
 * that runs it here. Any other `tmuxq` or `node` may be a version that does not work.
 */
export async function isTmuxqOnPath(adapter: Adapter | undefined, pid: number | undefined): Promise<boolean> {
  if (!adapter?.adoption || pid === undefined) return false;
  // On Linux and macOS, `e` prints the environment after the arguments.
  const { stdout } = await runProgram('ps', ['eww', '-o', 'command=', '-p', String(pid)]);
  const path = /^.* PATH=(.+?)(?= \w+=|$)/s.exec(stdout.trimEnd())?.[1];
  if (!path) return false;
  return Object.entries({ tmuxq: EXECUTABLE_PATH, node: process.execPath }).every(([name, expected]) => {
    const found = which.sync(name, { path, nothrow: true });
    return found !== null && realpathSync(found) === realpathSync(expected);
  });
}
